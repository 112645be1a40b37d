/* Helpers for the calls into one sandbox. */
#include "front/serve/e2b/common.h"

#include <endian.h>

#include "base/path.h"

/* Removes ".", ".." and doubled slashes from an absolute path, by its text alone. */
static void normalise(char *path)
{
    size_t kept = 0;
    for (const char *step = path; *(step += strspn(step, "/"));) {
        const size_t length = strcspn(step, "/");
        if (length == 2 && step[0] == '.' && step[1] == '.') {
            while (kept > 0 && path[--kept] != '/')
                continue;
        } else if (length != 1 || step[0] != '.') {
            path[kept++] = '/';
            memmove(path + kept, step, length);
            kept += length;
        }
        step += length;
    }
    path[ASB_MAX(kept, 1)] = '\0';
}

/* Not every back end or policy puts a folder where the clients expect their home. */
static const char *home_of(const asb_box *box)
{
    const char *home = asb_sandbox_policy(box->sandbox)->home;
    return home && asb_streq(home, ASB_E2B_HOME) ? home : asb_sandbox_workdir(box->sandbox);
}

static int resolve(const asb_box *box, const char *home, const char *given, char ret_path[PATH_MAX],
                   asb_error *err)
{
    const char *base = given[0] == '/' ? "" : home;
    const char *rest = asb_path_within(given, "~") ?: given;
    if (asb_path_within(given, ASB_E2B_HOME)) {
        base = home_of(box);
        rest = asb_path_within(given, ASB_E2B_HOME);
    }
    if (asb_path_format(ret_path, "%s/%s", base, rest) < 0)
        return asb_usage(err, NULL, "the path '%.60s...' is too long", given);
    normalise(ret_path);
    return 0;
}

int asb_box_resolve(const asb_box *box, const char *given, char ret_path[PATH_MAX], asb_error *err)
{
    return resolve(box, home_of(box), given, ret_path, err);
}

int asb_e2b_resolve(const asb_request *request, const asb_box *box, const char *given,
                    char ret_path[PATH_MAX], asb_error *err)
{
    return resolve(box, request->as_root ? "/root" : home_of(box), given, ret_path, err);
}

void asb_e2b_add_failure(asb_buf *out, const asb_box *box, const char *message)
{
    const bool alive = asb_sandbox_alive(box->sandbox);
    /* The clients' own words, which their users match on. */
    const char *text = alive ? message : "the sandbox was killed or reached its end of life";
    asb_buf_add_envelope(out, ASB_ENVELOPE_LAST,
                         json_pack("{s{ss,so}}", "error", "code",
                                   alive ? "internal" : "unavailable", "message",
                                   asb_json_text(text)));
}

int asb_box_set_env(const asb_box *box, asb_job *job, json_t *env, asb_error *err)
{
    asb_strv_extend(&job->env, asb_strv_items(&box->env));
    int status = job->env.failed ? asb_no_memory(err) : 0;
    const char *name;
    json_t *value;
    json_object_foreach(env, name, value)
        status = status ?: asb_job_set_env(job, name, json_string_value(value), err);
    return status;
}

static unsigned status_of(const asb_error *error)
{
    if (error->kind == ASB_ERROR_CLOSED)
        return MHD_HTTP_BAD_GATEWAY;
    switch (-error->code) {
    case ENOENT:
    case ENOTDIR:
    case ESRCH:
        return MHD_HTTP_NOT_FOUND;
    case EEXIST:
    case ENOTEMPTY:
        return MHD_HTTP_CONFLICT;
    case EACCES:
    case EPERM:
    case EROFS:
        return MHD_HTTP_FORBIDDEN;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return MHD_HTTP_INSUFFICIENT_STORAGE;
    case EAGAIN:
    case EMFILE:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case ETIMEDOUT:
        return MHD_HTTP_GATEWAY_TIMEOUT;
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENODEV:
    case EPIPE:
    case EXDEV:
        return MHD_HTTP_BAD_REQUEST;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

void asb_e2b_reply_failure(asb_request *request, const asb_error *error)
{
    asb_reply_error(request, status_of(error), error);
}

/* A streaming call's body is one uncompressed message. */
static bool open_envelope(asb_buf *body)
{
    uint32_t size;
    if (body->size < ASB_ENVELOPE_HEAD || body->data[0] != 0)
        return false;
    memcpy(&size, body->data + 1, sizeof size);
    asb_buf_drop(body, ASB_ENVELOPE_HEAD);
    return be32toh(size) == body->size;
}

json_t *asb_e2b_read_message(asb_request *request)
{
    if (strstr(asb_request_header(request, "Content-Type") ?: "", "proto"))
        asb_reply_problem(request, MHD_HTTP_NOT_IMPLEMENTED,
                          "binary messages are not supported; use Connect's JSON codec");
    else if (request->dialect == ASB_DIALECT_CONNECT_STREAM && !open_envelope(&request->body))
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST,
                          "the body is not one uncompressed message in a Connect envelope");
    return request->status ? NULL : asb_request_json(request);
}
