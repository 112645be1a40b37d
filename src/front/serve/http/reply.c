/* Builds the answer to a request. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/io.h"
#include "front/serve/http/request.h"

/* Shorter than the time after which clients and proxies give up on a silent stream. */
enum { STREAM_IDLE_MS = 20000, STREAM_BLOCK = 32 * 1024 };

typedef struct {
    int fd, gone_fd;
    const asb_stream_format *format;
} stream;

void asb_reply_header(asb_request *request, const char *name, const char *value)
{
    if (request->response)
        request->mhd->add_response_header(request->response, name, value);
}

/* Without a response, which only a lack of memory causes, the connection is closed. */
static void set_response(asb_request *request, unsigned status, const char *type,
                         struct MHD_Response *response)
{
    if (request->response)
        request->mhd->destroy_response(request->response);
    request->status = status;
    request->response = response;
    if (type)
        asb_reply_header(request, "Content-Type", type);
    asb_reply_header(request, "Cache-Control", "no-store");
    asb_reply_header(request, "X-Content-Type-Options", "nosniff");
    const bool unable =
        status == MHD_HTTP_SERVICE_UNAVAILABLE || status == MHD_HTTP_GATEWAY_TIMEOUT;
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || unable)
        asb_reply_header(request, "Retry-After", "1");
    if (status == MHD_HTTP_UNAUTHORIZED)
        asb_reply_header(request, "WWW-Authenticate", "Bearer");
    /* The next attempt should come on a new connection, which may reach another server. */
    if (request->surplus || unable)
        asb_reply_header(request, "Connection", "close");
}

void asb_reply(asb_request *request, unsigned status, const char *type, const void *data,
               size_t size)
{
    set_response(
        request, status, type,
        request->mhd->create_response_from_buffer(size, (void *)data, MHD_RESPMEM_MUST_COPY));
}

void asb_reply_no_memory(asb_request *request)
{
    static const char text[] = "{\"error\":\"the server is out of memory\"}";
    asb_reply(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "application/json", text, sizeof text - 1);
}

void asb_reply_buf(asb_request *request, unsigned status, const char *type, asb_buf *body)
{
    const size_t size = body->size;
    char *data = asb_buf_take(body);
    struct MHD_Response *response =
        data ? request->mhd->create_response_from_buffer(size, data, MHD_RESPMEM_MUST_FREE) : NULL;
    if (response) {
        set_response(request, status, type, response);
    } else {
        free(data);
        asb_reply_no_memory(request);
    }
}

void asb_reply_json(asb_request *request, unsigned status, json_t *value)
{
    asb_buf body = { 0 };
    asb_buf_add_dump(&body, value, 0);
    asb_buf_add_str(&body, "\n");
    asb_reply_buf(request, status, "application/json", &body);
}

/*
 * A stream carries its failure in its last envelope. Those that come before the call is admitted
 * keep their HTTP status, which Connect's clients understand as well.
 */
static void reply_connect_problem(asb_request *request, unsigned status, json_t *message)
{
    static const struct {
        const char *name;
        unsigned status;
        bool in_stream;
    } codes[] = {
        { "invalid_argument", 400, true },
        { "unauthenticated", 401, false },
        { "permission_denied", 403, false },
        { "not_found", 404, true },
        { "already_exists", 409, true },
        { "resource_exhausted", 413, false },
        { "resource_exhausted", 429, false },
        { "unimplemented", 501, true },
        { "unavailable", 502, false },
        { "unavailable", 503, false },
        { "deadline_exceeded", 504, true },
        { "resource_exhausted", 507, true },
        { "internal", 0, true },
    };
    size_t i = 0;
    while (codes[i].status && codes[i].status != status)
        i++;
    json_t *problem = json_pack("{ss,so}", "code", codes[i].name, "message", message);
    if (request->dialect == ASB_DIALECT_CONNECT_STREAM && codes[i].in_stream) {
        asb_buf body = { 0 };
        asb_buf_add_envelope(&body, ASB_ENVELOPE_LAST, json_pack("{so}", "error", problem));
        asb_reply_buf(request, MHD_HTTP_OK, "application/connect+json", &body);
    } else {
        asb_reply_json(request, status, problem);
    }
}

void asb_reply_problem(asb_request *request, unsigned status, const char *format, ...)
{
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    json_t *message = asb_json_text(text);
    const bool try_again =
        status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE;
    if (request->dialect == ASB_DIALECT_FUSION && try_again)
        status = MHD_HTTP_GATEWAY_TIMEOUT;
    if (request->dialect == ASB_DIALECT_OWN || request->dialect == ASB_DIALECT_FUSION)
        asb_reply_json(request, status, json_pack("{so}", "error", message));
    else if (request->dialect == ASB_DIALECT_E2B)
        asb_reply_json(request, status,
                       json_pack("{si,so}", "code", (int)status, "message", message));
    else
        reply_connect_problem(request, status, message);
}

void asb_reply_error(asb_request *request, unsigned status, const asb_error *error)
{
    asb_reply_problem(request, status, "%s%s%s", error->message, error->hint[0] ? "; " : "",
                      error->hint);
}

/* A proper end closes the socket, which gives POLLHUP. A cut shuts only its sending side. */
static bool was_cut(int fd)
{
    struct pollfd end = { .fd = fd };
    return poll(&end, 1, 0) == 0;
}

void asb_stream_cut(int stream_fd)
{
    struct pollfd left = { .fd = stream_fd, .events = POLLIN };
    shutdown(stream_fd, SHUT_WR);
    poll(&left, 1, STREAM_IDLE_MS);
}

static ssize_t read_stream(void *userdata, uint64_t position, char *out, size_t room)
{
    (void)position;
    const stream *source = userdata;
    struct pollfd events[] = { { source->fd, POLLIN, 0 }, { source->gone_fd, POLLIN, 0 } };
    int ready = TEMP_FAILURE_RETRY(poll(events, ASB_COUNT(events), STREAM_IDLE_MS));
    if (ready == 0 && source->format->filler_size <= room) {
        memcpy(out, source->format->filler, source->format->filler_size);
        return (ssize_t)source->format->filler_size;
    }
    if (ready == 0)
        return 0;
    if (!events[0].revents)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    ssize_t size = TEMP_FAILURE_RETRY(read(source->fd, out, room));
    if (size == 0 && !was_cut(source->fd))
        return MHD_CONTENT_READER_END_OF_STREAM;
    return size > 0 ? size : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void free_stream(void *userdata)
{
    stream *source = userdata;
    close(source->fd);
    free(source);
}

int asb_reply_stream(asb_request *request, const asb_stream_format *format)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        asb_reply_problem(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot open a stream: %m");
        return -1;
    }
    ASB_AUTO_CLOSE int read_fd = pair[0];
    ASB_AUTO_CLOSE int write_fd = pair[1];
    stream *source = malloc(sizeof *source);
    struct MHD_Response *response =
        source ? request->mhd->create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK,
                                                             read_stream, source, free_stream)
               : NULL;
    if (!response) {
        free(source);
        asb_reply_no_memory(request);
        return -1;
    }
    *source = (stream){ ASB_TAKE(read_fd, -1), request->gone_fd, format };
    set_response(request, MHD_HTTP_OK, format->type, response);
    asb_reply_header(request, "X-Accel-Buffering", "no");
    return ASB_TAKE(write_fd, -1);
}

void asb_stream_line(int stream_fd, json_t *value)
{
    /* ASCII, because E2B's client decodes each network read alone and would split a character. */
    ASB_AUTO_BUF asb_buf line = { 0 };
    asb_buf_add_dump(&line, value, JSON_ENSURE_ASCII);
    asb_buf_add_str(&line, "\n");
    if (!line.failed)
        (void)asb_write_all(stream_fd, line.data, line.size);
}
