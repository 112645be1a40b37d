/* Looking into a parsed document, and passing its values on. See json_document.h. */
#include <float.h>

#include "base/json_document.h"

const asb_value *asb_value_next(const asb_value *container, const asb_value *previous)
{
    if (!container || container->count == 0)
        return NULL;
    if (!previous)
        return container + 1;
    if (container->type == ASB_VALUE_OBJECT)
        previous = asb_value_of_key(previous);
    const asb_value *next = previous + previous->extent;
    return next < container + container->extent ? next : NULL;
}

const asb_value *asb_value_find(const asb_value *object, const char *key)
{
    if (!asb_value_is(object, ASB_VALUE_OBJECT))
        return NULL;
    const size_t size = strlen(key);
    const asb_value *found = NULL;
    ASB_VALUE_FOREACH(name, object)
        if (name->string_size == size && memcmp(name->string, key, size) == 0)
            found = asb_value_of_key(name);
    return found;
}

const asb_value *asb_value_member(const asb_value *object, const char *key)
{
    const asb_value *value = asb_value_find(object, key);
    return asb_value_is(value, ASB_VALUE_NULL) ? NULL : value;
}

const char *asb_value_text(const asb_value *value)
{
    if (!asb_value_is(value, ASB_VALUE_STRING) || strlen(value->string) != value->string_size)
        return NULL;
    return value->string;
}

/* NOLINTNEXTLINE(misc-no-recursion): a document's depth is bounded */
void asb_buf_add_value(asb_buf *buf, const asb_value *value)
{
    if (!value) {
        asb_buf_add_str(buf, "null");
        return;
    }
    const bool is_object = value->type == ASB_VALUE_OBJECT;
    if (!is_object && value->type != ASB_VALUE_ARRAY) {
        asb_buf_add(buf, value->raw, value->raw_size);
        return;
    }
    asb_buf_add_str(buf, is_object ? "{" : "[");
    ASB_VALUE_FOREACH(item, value) {
        if (item != value + 1)
            asb_buf_add_str(buf, ",");
        asb_buf_add_value(buf, item);
        if (is_object) {
            asb_buf_add_str(buf, ":");
            asb_buf_add_value(buf, asb_value_of_key(item));
        }
    }
    asb_buf_add_str(buf, is_object ? "}" : "]");
}

char *asb_value_dump(const asb_value *value)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_add_value(&text, value);
    return asb_buf_take(&text);
}

static json_t *number_to_json(const asb_value *value)
{
    if (!value->inexact)
        return json_loadb(value->raw, value->raw_size, JSON_DECODE_ANY, NULL);
    if (value->raw[0] == 'N')
        return json_null();
    json_t *real =
        json_loadb(value->raw, value->raw_size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    return real ? real : json_real(value->raw[0] == '-' ? -DBL_MAX : DBL_MAX);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static json_t *container_to_json(const asb_value *value)
{
    const bool is_object = value->type == ASB_VALUE_OBJECT;
    json_auto_t *container = is_object ? json_object() : json_array();
    ASB_VALUE_FOREACH(item, value) {
        int r;
        if (is_object)
            r = json_object_setn_new_nocheck(container, item->string, item->string_size,
                                             asb_value_to_json(asb_value_of_key(item)));
        else
            r = json_array_append_new(container, asb_value_to_json(item));
        if (r < 0)
            return NULL;
    }
    return ASB_TAKE(container, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
json_t *asb_value_to_json(const asb_value *value)
{
    switch (value ? value->type : ASB_VALUE_NULL) {
    case ASB_VALUE_NULL:
        return json_null();
    case ASB_VALUE_FALSE:
        return json_false();
    case ASB_VALUE_TRUE:
        return json_true();
    case ASB_VALUE_NUMBER:
        return number_to_json(value);
    case ASB_VALUE_STRING:
        return json_stringn_nocheck(value->string, value->string_size);
    default:
        return container_to_json(value);
    }
}

json_t *asb_json_load(const char *text, size_t size)
{
    ASB_AUTO_DOCUMENT asb_document document = { 0 };
    if (asb_document_parse(text, size, SIZE_MAX, &document, NULL) < 0)
        return NULL;
    return asb_value_to_json(document.root);
}
