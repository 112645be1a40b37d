/* Reads the parts of a request. */
#include "front/serve/http/request.h"

/* A parsed value takes far more memory than its text, and a job's lists take quadratic time. */
enum { MOST_VALUES = 20000 };

static const char *look_up(const asb_request *request, enum MHD_ValueKind kind, const char *name)
{
    const char *value = NULL;
    size_t size = 0;
    if (request->mhd->lookup_connection_value_n(request->connection, kind, name, strlen(name),
                                                &value, &size) != MHD_YES)
        return NULL;
    return value && strlen(value) == size ? value : "";
}

const char *asb_request_header(const asb_request *request, const char *name)
{
    return look_up(request, MHD_HEADER_KIND, name);
}

const char *asb_request_query(const asb_request *request, const char *name)
{
    return look_up(request, MHD_GET_ARGUMENT_KIND, name);
}

typedef struct {
    asb_header_visit *visit;
    void *userdata;
} visitor;

static enum MHD_Result visit_header(void *userdata, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind;
    const visitor *each = userdata;
    each->visit(each->userdata, name, value ?: "");
    return MHD_YES;
}

void asb_request_each_header(const asb_request *request, asb_header_visit *visit, void *userdata)
{
    request->mhd->get_connection_values(request->connection, MHD_HEADER_KIND, visit_header,
                                        &(visitor){ visit, userdata });
}

uint64_t asb_request_announced_size(const asb_request *request)
{
    return strtoull(asb_request_header(request, "Content-Length") ?: "0", NULL, 10);
}

bool asb_request_announces_body(const asb_request *request)
{
    return asb_request_announced_size(request) > 0 ||
           asb_request_header(request, "Transfer-Encoding");
}

bool asb_request_document(asb_request *request, asb_document *ret)
{
    asb_error error;
    const asb_buf *body = &request->body;
    int r = asb_document_parse(asb_buf_str(body), body->size, MOST_VALUES, ret, &error);
    if (r == -ENOMEM)
        asb_reply_no_memory(request);
    else if (r < 0)
        asb_reply_error(request, r == -E2BIG ? 413 : MHD_HTTP_BAD_REQUEST, &error);
    return r == 0;
}

json_t *asb_request_json(asb_request *request)
{
    ASB_AUTO_DOCUMENT asb_document document = { 0 };
    if (request->body.size > 0 && !asb_request_document(request, &document))
        return NULL;
    if (document.root && document.root->type != ASB_VALUE_OBJECT) {
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "the body is not a JSON object");
        return NULL;
    }
    json_t *object = document.root ? asb_value_to_json(document.root) : json_object();
    if (!object)
        asb_reply_no_memory(request);
    return object;
}

static bool is_c_string(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool holds_c_strings(json_t *container)
{
    size_t index;
    const char *key;
    json_t *item;
    json_array_foreach(container, index, item)
        if (!is_c_string(item))
            return false;
    json_object_foreach(container, key, item)
        if (!is_c_string(item))
            return false;
    return true;
}

/* Stores the value, or says what it should have been. */
static const char *store(json_t *value, const asb_member *member)
{
    if (member->text && !is_c_string(value))
        return "a string without NUL";
    if (member->bytes && !json_is_string(value))
        return "a string";
    if (member->number && !json_is_number(value))
        return "a number";
    if (member->flag && !json_is_boolean(value))
        return "true or false";
    if (member->object && !json_is_object(value))
        return "an object";
    if (member->text_list && !(json_is_array(value) && holds_c_strings(value)))
        return "a list of strings";
    if (member->text_map && !(json_is_object(value) && holds_c_strings(value)))
        return "an object of strings";

    if (member->text)
        *member->text = json_string_value(value);
    else if (member->number)
        *member->number = json_number_value(value);
    else if (member->flag)
        *member->flag = json_is_true(value);
    else
        *(member->bytes ?: member->object ?: member->text_list ?: member->text_map) = value;
    return NULL;
}

bool asb_request_members(asb_request *request, json_t *object, const asb_member *members)
{
    for (const asb_member *member = members; member->name; member++) {
        json_t *value = json_object_get(object, member->name);
        const char *expected = member->required ? "given" : NULL;
        if (value && !json_is_null(value))
            expected = store(value, member);
        if (expected) {
            asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "'%s' must be %s", member->name,
                              expected);
            return false;
        }
    }
    return true;
}
