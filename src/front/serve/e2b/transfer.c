/* E2B's /files: the contents of files, in and out. */
#include <strings.h>

#include "base/gzip.h"
#include "base/text.h"
#include "front/serve/e2b/common.h"
#include "front/serve/e2b/labels.h"
#include "front/serve/http/multipart.h"
#include "front/serve/routes.h"

void asb_e2b_download(asb_server *server, asb_request *request, asb_box *box)
{
    asb_error error;
    asb_entry entry;
    char path[PATH_MAX];
    if (asb_e2b_resolve(request, box, asb_request_query(request, "path") ?: "", path, &error) < 0 ||
        asb_sandbox_stat(box->sandbox, path, &entry, &error) < 0) {
        asb_e2b_reply_failure(request, &error);
        return;
    }
    void *data;
    size_t size;
    if (!asb_http_reserve_download(server->http, request, entry.size))
        return;
    if (asb_sandbox_get(box->sandbox, path, &data, &size, &error) < 0) {
        asb_e2b_reply_failure(request, &error);
        return;
    }
    ASB_AUTO_BUF asb_buf body = { .data = data, .size = size, .capacity = size + 1 };
    /* Again, because the file may have grown. */
    if (!asb_http_reserve_download(server->http, request, size))
        return;
    /* A signed link opens in a browser, where the file must not become a page of this origin. */
    asb_reply_buf(request, MHD_HTTP_OK, "application/octet-stream", &body);
    asb_reply_header(request, "Content-Disposition", "attachment");
    asb_reply_header(request, "Content-Security-Policy", "sandbox");
}

typedef struct {
    const asb_request *request;
    asb_box *box;
    const char *path; /* from the query, or NULL: each part then names its own */
    json_t *labels, *written;
} upload;

static int write_file(const upload *job, const char *given, const void *data, size_t size,
                      asb_error *err)
{
    char path[PATH_MAX];
    if (!given || !given[0])
        return asb_usage(err, "give it as ?path=", "the file has no path");
    int status = asb_e2b_resolve(job->request, job->box, given, path, err);
    if (status < 0)
        return status;
    asb_e2b_note_upload(job->box, path);
    status = asb_sandbox_put(job->box->sandbox, path, data, size, 0, err);
    if (status == 0)
        status = asb_labels_set(job->box, path, job->labels, err);
    if (status < 0)
        return status;
    const char *name = strrchr(path, '/') + 1;
    json_t *entry = json_pack("{so,ss,so}", "name", asb_json_text(name), "type", "file", "path",
                              asb_json_text(path));
    if (json_object_size(job->labels) > 0)
        json_object_set(entry, "metadata", job->labels);
    return json_array_append_new(job->written, entry) < 0 ? asb_no_memory(err) : 0;
}

static bool is_whole(asb_multipart form)
{
    asb_part part;
    int more;
    while ((more = asb_multipart_next(&form, &part)) > 0)
        continue;
    return more == 0;
}

static int write_form(const upload *job, const char *type, const char *body, size_t size,
                      asb_error *err)
{
    asb_multipart form;
    if (asb_multipart_open(type, body, size, &form) < 0 || !is_whole(form))
        return asb_usage(err, NULL,
                         "the body is not a whole multipart form, so nothing was written");
    int status = 0;
    for (asb_part part; status == 0 && asb_multipart_next(&form, &part) > 0;)
        if (asb_streq(part.name, "file"))
            status = write_file(job, job->path ?: part.filename, part.data, part.size, err);
    return status;
}

typedef struct {
    asb_server *server;
    asb_request *request;
} unpacking;

static int check_unpacked_size(void *userdata, size_t size)
{
    const unpacking *work = userdata;
    if (size > work->server->config->max_body_bytes)
        return -EFBIG;
    const uint64_t held = work->request->body.size + size;
    return asb_http_reserve_memory(work->server->http, work->request, held) ? 0 : -EBUSY;
}

/* False after answering. */
static bool unpack(asb_server *server, asb_request *request)
{
    const char *encoding = asb_request_header(request, "Content-Encoding") ?: "identity";
    if (strcasecmp(encoding, "identity") == 0)
        return true;
    asb_buf plain = { 0 };
    const int status = strcasecmp(encoding, "gzip") == 0
                           ? asb_gunzip(request->body.data, request->body.size, check_unpacked_size,
                                        &(unpacking){ server, request }, &plain)
                           : -ENOTSUP;
    asb_buf_free(&request->body);
    request->body = plain;
    if (status == -ENOTSUP)
        asb_reply_problem(request, MHD_HTTP_NOT_IMPLEMENTED,
                          "the encoding '%.20s' is not supported", encoding);
    else if (status == -EFBIG)
        asb_reply_problem(request, 413,
                          "unpacked, the body is larger than the server's --max-body, %s",
                          asb_format_size(server->config->max_body_bytes).text);
    else if (status < 0 && !request->status)
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "the body is not whole gzip data");
    return status == 0;
}

void asb_e2b_upload(asb_server *server, asb_request *request, asb_box *box)
{
    json_auto_t *labels = asb_labels_read(request, box);
    if (!labels || !unpack(server, request))
        return;
    asb_error error;
    json_auto_t *written = json_array();
    const upload job = { request, box, asb_request_query(request, "path"), labels, written };
    const char *type = asb_request_header(request, "Content-Type") ?: "";
    const char *body = request->spool.data ?: asb_buf_str(&request->body);
    const size_t size = request->spool.size ?: request->body.size;
    const int status = strncasecmp(type, "multipart/", strlen("multipart/")) == 0
                           ? write_form(&job, type, body, size, &error)
                           : write_file(&job, job.path, body, size, &error);
    if (status < 0)
        asb_e2b_reply_failure(request, &error);
    else
        asb_reply_json(request, MHD_HTTP_OK, ASB_TAKE(written, NULL));
}
