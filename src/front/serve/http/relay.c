/* The answer is parsed and framed anew, so the other server cannot put a second one behind it. */
#include "front/serve/http/relay.h"

#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/text.h"
#include "egress/http.h"
#include "front/serve/http/http.h"

enum { MOST_INTERIM_ANSWERS = 8, BLOCK = 32 * 1024 };

typedef struct {
    int fd, gone_fd;
    asb_http_body body;
    bool websocket;   /* the client asked for one */
    bool until_close; /* the body has no framing */
    asb_span unread;  /* in `data` */
    char data[ASB_HTTP_HEAD_MAX];
} upstream;

static void close_upstream(void *userdata)
{
    upstream *source = userdata;
    asb_closep(&source->fd);
    free(source);
}

ASB_DEFINE_AUTO(upstream, close_upstream)

/* What is ready on the connection, or 0 once the client has left. */
static int await(const upstream *source, short wanted)
{
    struct pollfd events[] = { { source->fd, wanted, 0 }, { source->gone_fd, POLLIN, 0 } };
    if (TEMP_FAILURE_RETRY(poll(events, ASB_COUNT(events), -1)) < 0 || events[1].revents)
        return 0;
    return events[0].revents;
}

/* It stops early when the server has answered or closed, and reading then tells which. */
static void send_all(const upstream *source, const asb_buf *data)
{
    for (size_t at = 0; at < data->size && await(source, POLLOUT | POLLIN) & POLLOUT;) {
        const ssize_t sent =
            send(source->fd, data->data + at, data->size - at, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return;
        at += (size_t)ASB_MAX(sent, 0);
    }
}

/* Adds to `unread`. Returns how much came, 0 at the end, or -1. */
static ssize_t receive(upstream *source)
{
    const size_t kept = source->unread.len;
    memmove(source->data, source->unread.at, kept);
    source->unread.at = source->data;
    if (kept == sizeof source->data || !await(source, POLLIN))
        return -1;
    const ssize_t got = recv(source->fd, source->data + kept, sizeof source->data - kept, 0);
    source->unread.len += (size_t)ASB_MAX(got, 0);
    return got;
}

static asb_span take(upstream *source, size_t size)
{
    const asb_span taken = { source->unread.at, size };
    source->unread = (asb_span){ taken.at + size, source->unread.len - size };
    return taken;
}

typedef struct {
    asb_buf text;
    const char *withheld;
} request_head;

static void add_field(void *userdata, const char *name, const char *value)
{
    request_head *head = userdata;
    if (asb_http_is_forwarded_field(asb_span_of(name)) && strcasecmp(name, head->withheld) != 0 &&
        !strpbrk(name, "\r\n") && !strpbrk(value, "\r\n"))
        asb_buf_printf(&head->text, "%s: %s\r\n", name, value);
}

static void send_request(const upstream *source, const asb_request *request, const char *host,
                         const char *withheld)
{
    request_head head = { .withheld = withheld };
    asb_buf_printf(&head.text, "%s %s HTTP/1.1\r\nHost: %s\r\n", request->method, request->target,
                   host);
    if (source->websocket)
        asb_buf_add_str(&head.text, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else
        asb_buf_add_str(&head.text, "Connection: close\r\n");
    asb_request_each_header(request, add_field, &head);
    if (request->body.size > 0 || asb_request_header(request, "Content-Length"))
        asb_buf_printf(&head.text, "Content-Length: %zu\r\n", request->body.size);
    asb_buf_add_str(&head.text, "\r\n");
    if (head.text.failed)
        shutdown(source->fd, SHUT_RDWR);
    send_all(source, &head.text);
    send_all(source, &request->body);
    asb_buf_free(&head.text);
}

/* Returns the final status, with the lines of its header in `ret_fields`; or -1. */
static int receive_head(upstream *source, asb_span *ret_fields)
{
    for (int answers = 0; answers < MOST_INTERIM_ANSWERS; answers++) {
        ssize_t length;
        while ((length = asb_http_head_length(source->unread.at, source->unread.len)) == -EAGAIN)
            if (receive(source) <= 0)
                return -1;
        if (length < 0)
            return -1;
        *ret_fields = take(source, (size_t)length);
        const int status = asb_http_parse_status(asb_http_take_line(ret_fields));
        if (status == MHD_HTTP_SWITCHING_PROTOCOLS)
            return source->websocket ? status : -1;
        if (status < 100 || status >= 200)
            return status;
    }
    return -1;
}

static bool next_field(asb_span *fields, asb_http_field *ret)
{
    while (fields->len > 0)
        if (asb_http_parse_field(asb_http_take_line(fields), ret) == 0)
            return true;
    return false;
}

/* Returns the body's size, or MHD_SIZE_UNKNOWN. */
static uint64_t read_framing(upstream *source, asb_span fields)
{
    uint64_t size = MHD_SIZE_UNKNOWN;
    for (asb_http_field field; next_field(&fields, &field);) {
        if (asb_span_is(field.name, "Transfer-Encoding")) {
            source->body.state = ASB_BODY_CHUNK_SIZE;
            return MHD_SIZE_UNKNOWN;
        }
        /* The line's ending stops the number. */
        if (asb_span_is(field.name, "Content-Length") && field.value.len > 0)
            size = strtoull(field.value.at, NULL, 10);
    }
    source->until_close = size == MHD_SIZE_UNKNOWN;
    source->body = (asb_http_body){ size > 0 ? ASB_BODY_SIZED : ASB_BODY_DONE, size };
    return size;
}

static ssize_t read_body(void *userdata, uint64_t position, char *out, size_t room)
{
    (void)position;
    upstream *source = userdata;
    asb_span content;
    int r;
    while ((r = asb_http_body_decode(&source->body, &source->unread, room, &content)) == -EAGAIN) {
        const ssize_t got = receive(source);
        if (got == 0 && source->until_close)
            return MHD_CONTENT_READER_END_OF_STREAM;
        if (got <= 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    if (r < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (content.len == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(out, content.at, content.len);
    return (ssize_t)content.len;
}

static void pass_fields(asb_request *request, asb_span fields)
{
    asb_http_field field;
    for (int count = 0; count < ASB_HTTP_FIELDS_MAX && next_field(&fields, &field); count++) {
        if (asb_http_is_hop_field(field.name) || asb_span_is(field.name, "Content-Length") ||
            asb_span_is(field.name, "Transfer-Encoding"))
            continue;
        ASB_AUTO_FREE char *name = strndup(field.name.at, field.name.len);
        ASB_AUTO_FREE char *value = strndup(field.value.at, field.value.len);
        if (name && value)
            asb_reply_header(request, name, value);
    }
}

static bool asks_for_websocket(const asb_request *request)
{
    return asb_streq(request->method, "GET") &&
           strcasecmp(asb_request_header(request, "Upgrade") ?: "", "websocket") == 0;
}

/* From here on the connection leads to that server alone, and none of it is read as HTTP. */
static void switch_to_websocket(asb_request *request, upstream *source, asb_span fields)
{
    asb_tunnel *tunnel = calloc(1, sizeof *tunnel);
    if (!tunnel) {
        asb_reply_no_memory(request);
        return;
    }
    tunnel->server_fd = ASB_TAKE(source->fd, -1);
    asb_buf_add(&tunnel->to_client, source->unread.at, source->unread.len);
    asb_reply_switched(request, tunnel);
    asb_reply_header(request, "Upgrade", "websocket");
    pass_fields(request, fields);
}

void asb_reply_relayed(asb_request *request, int fd, const char *host, const char *withheld)
{
    ASB_AUTO(close_upstreamp) upstream *source = calloc(1, sizeof *source);
    if (!source) {
        close(fd);
        asb_reply_no_memory(request);
        return;
    }
    source->fd = fd;
    source->gone_fd = request->gone_fd;
    source->unread.at = source->data;
    source->websocket = asks_for_websocket(request);
    send_request(source, request, host, withheld);
    asb_span fields;
    const int status = receive_head(source, &fields);
    if (status < 0) {
        asb_reply_problem(request, MHD_HTTP_BAD_GATEWAY, "the port gave no answer in HTTP");
        return;
    }
    if (status == MHD_HTTP_SWITCHING_PROTOCOLS) {
        switch_to_websocket(request, source, fields);
        return;
    }
    request->response = request->mhd->create_response_from_callback(
        read_framing(source, fields), BLOCK, read_body, source, close_upstream);
    request->status = (unsigned)status;
    pass_fields(request, fields);
    if (request->response)
        ASB_TAKE(source, NULL); /* the response has it */
}
