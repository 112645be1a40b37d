/*
 * One call to a URL gateway, through libcurl, streaming both ways. The request carries the
 * operator's key, so the program chooses nothing that could send it elsewhere or bring it back:
 * not the host, not a path outside the gateway's, no redirect and no TRACE.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "egress/connection.h"

enum { CONNECT_TIMEOUT_S = 30, POLL_MS = 1000, MESSAGE_SIZE = 512 };

typedef struct {
    asb_connection *c;
    const asb_gateway *gateway;
    const asb_libcurl *curl;
    asb_buf head; /* of the response, held until it is whole */
    int status;   /* 0 between heads */
    bool has_length, head_sent, chunked;
} call;

/* Fields with which servers and their front ends let a client pick another site, path or verb. */
static bool reroutes(asb_span name)
{
    static const char *const names[] = {
        "forwarded",     "x-forwarded-host",  "x-forwarded-server",     "x-forwarded-prefix",
        "x-host",        "x-original-host",   "x-original-url",         "x-rewrite-url",
        "x-http-method", "x-method-override", "x-http-method-override",
    };
    for (size_t i = 0; i < ASB_COUNT(names); i++)
        if (asb_span_is(name, names[i]))
            return true;
    return false;
}

/* Many servers read X_Key as X-Key, so names are compared in the second form. */
static asb_span with_hyphens(asb_span name, char *out, size_t size)
{
    size_t len = name.len < size ? name.len : size;
    for (size_t i = 0; i < len; i++)
        out[i] = (char)(name.at[i] == '_' ? '-' : name.at[i]);
    return (asb_span){ out, len };
}

static bool may_set(const asb_gateway *gateway, asb_span name)
{
    char theirs[128] = "";
    char ours[sizeof theirs];

    name = with_hyphens(name, theirs, sizeof theirs - 1);
    for (size_t i = 0; i < gateway->header_count; i++) {
        asb_span header = asb_span_of(gateway->headers[i]);
        if (asb_span_is(with_hyphens(asb_span_cut(&header, ':'), ours, sizeof ours - 1), theirs))
            return false;
    }
    return asb_http_is_forwarded_field(name) && !reroutes(name);
}

static bool append(const call *k, struct curl_slist **list, const char *line)
{
    struct curl_slist *longer = k->curl->slist_append(*list, line);
    if (longer)
        *list = longer;
    return longer != NULL;
}

static bool list_fields(const call *k, struct curl_slist **list)
{
    const asb_http_request *request = &k->c->request;
    bool ok = append(k, list, "Expect:") && append(k, list, "Accept:"); /* drops curl's own */

    for (size_t i = 0; ok && i < request->field_count; i++) {
        const asb_http_field *f = &request->fields[i];
        if (!may_set(k->gateway, f->name))
            continue;
        /* "Name;" is curl's way to write an empty value. */
        ASB_AUTO_BUF asb_buf line = { 0 };
        asb_buf_printf(&line, "%.*s%s%.*s", ASB_SPAN_ARGS(f->name), f->value.len > 0 ? ": " : ";",
                       ASB_SPAN_ARGS(f->value));
        ok = !line.failed && append(k, list, line.data);
    }
    for (size_t i = 0; ok && i < k->gateway->header_count; i++)
        ok = append(k, list, k->gateway->headers[i]);
    return ok;
}

static size_t on_body_wanted(char *out, size_t size, size_t count, void *context)
{
    call *k = context;
    asb_span piece;

    if (asb_connection_read_body(k->c, size * count, &piece) < 0)
        return CURL_READFUNC_ABORT;
    memcpy(out, piece.at, piece.len);
    return piece.len;
}

static bool is_head_request(const call *k)
{
    return asb_span_is(k->c->request.method, "HEAD");
}

/* A body of unknown length is chunked afresh, so that the program can tell if it is cut short. */
static int send_head(call *k)
{
    bool has_body = !is_head_request(k) && k->status != 204 && k->status != 304;

    k->chunked = has_body && !k->has_length && !k->c->request.http_1_0;
    asb_buf_printf(&k->head, "%sConnection: close\r\n\r\n",
                   k->chunked ? "Transfer-Encoding: chunked\r\n" : "");
    k->head_sent = true;
    return asb_connection_send_buf(k->c, &k->c->client, &k->head);
}

static int take_head_line(call *k, asb_span line)
{
    asb_span value = line;
    asb_span name = asb_span_cut(&value, ':');

    if (line.len == 0) {
        if (k->status >= 200)
            return send_head(k);
        k->status = 0;
        return 0;
    }
    if (k->status == 0) {
        k->status = asb_http_parse_status(line);
        if (k->status < 0)
            return k->status;
    }
    if (k->status < 200 || asb_http_is_hop_field(name) || asb_span_is(name, "transfer-encoding"))
        return 0;
    if (asb_span_is(name, "content-length"))
        k->has_length = true;
    asb_buf_printf(&k->head, "%.*s\r\n", ASB_SPAN_ARGS(line));
    return k->head.size > ASB_PEER_BUFFER_SIZE ? -EMSGSIZE : 0;
}

static size_t on_head_line(const char *data, size_t size, size_t count, void *context)
{
    call *k = context;
    asb_span rest = { data, size * count };

    /* Lines after the head are trailers, which are dropped. */
    return k->head_sent || take_head_line(k, asb_http_take_line(&rest)) == 0 ? size * count : 0;
}

static size_t on_body(const char *data, size_t size, size_t count, void *context)
{
    call *k = context;
    asb_span piece = { data, size * count };

    if (piece.len == 0 || !k->head_sent)
        return 0;
    int r = k->chunked ? asb_connection_send_chunk(k->c, &k->c->client, piece)
                       : asb_connection_send(k->c, &k->c->client, piece);
    return r < 0 ? 0 : piece.len;
}

#define SET(option, value) (k->curl->easy_setopt(easy, CURLOPT_##option, value) == CURLE_OK)

static bool set_transport(call *k, CURL *easy)
{
    const asb_gateways *all = &k->c->routes->gateways;

#if CURL_AT_LEAST_VERSION(7, 87, 0)
    (void)SET(QUICK_EXIT, 1L); /* so that closing the sandbox does not wait for a slow resolver */
#endif
    return SET(NOSIGNAL, 1L) && SET(FOLLOWLOCATION, 0L) && SET(SSL_VERIFYPEER, 1L) &&
           SET(SSL_VERIFYHOST, 2L) && SET(PATH_AS_IS, 1L) && SET(SUPPRESS_CONNECT_HEADERS, 1L) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S) &&
           (!all->ca_file || SET(CAINFO, all->ca_file)) &&
           (!all->ca_dir || SET(CAPATH, all->ca_dir)) &&
           (!asb_host_is_loopback(&k->gateway->endpoint.host) || SET(PROXY, "")) &&
           SET(HEADERFUNCTION, on_head_line) && SET(HEADERDATA, k) && SET(WRITEFUNCTION, on_body) &&
           SET(WRITEDATA, k) && SET(READFUNCTION, on_body_wanted) && SET(READDATA, k);
}

static bool set_request(call *k, CURL *easy, struct curl_slist *fields)
{
    const asb_http_request *request = &k->c->request;
    bool rooted = request->path.len > 0 && request->path.at[0] == '/';
    ASB_AUTO_FREE char *method = strndup(request->method.at, request->method.len);
    ASB_AUTO_BUF asb_buf url = { 0 };
    char host[ASB_ENDPOINT_TEXT_SIZE];

    asb_buf_printf(&url, "%s://%s%s%.*s", k->gateway->tls ? "https" : "http",
                   asb_endpoint_format(&k->gateway->endpoint, 0, host), rooted ? "" : "/",
                   ASB_SPAN_ARGS(request->path));
    if (!method || url.failed || !SET(URL, url.data) || !SET(CUSTOMREQUEST, method) ||
        !SET(HTTPHEADER, fields))
        return false;
    if (is_head_request(k))
        return SET(NOBODY, 1L);
    if (request->has_length)
        return SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, (curl_off_t)request->body.left);
    return !request->chunked || SET(UPLOAD, 1L);
}

/* Like curl_easy_perform, but it ends with the sandbox, or once the program has given up. */
static CURLcode perform(call *k, CURLM *multi)
{
    struct curl_waitfd stop = { .fd = k->c->stop_fd, .events = CURL_WAIT_POLLIN };
    int running;
    int events;

    while (k->curl->multi_perform(multi, &running) == CURLM_OK) {
        if (running == 0) {
            const CURLMsg *message = k->curl->multi_info_read(multi, &events);
            return message ? message->data.result : CURLE_FAILED_INIT;
        }
        if (k->curl->multi_poll(multi, &stop, 1, POLL_MS, &events) != CURLM_OK)
            break;
        if (stop.revents || (events == 0 && asb_connection_abandoned(k->c)))
            return CURLE_ABORTED_BY_CALLBACK;
    }
    return CURLE_OUT_OF_MEMORY;
}

static CURLcode transfer(call *k)
{
    CURLM *multi = k->curl->multi_init();
    CURL *easy = k->curl->easy_init();
    struct curl_slist *fields = NULL;
    CURLcode result = CURLE_FAILED_INIT;

    if (multi && easy && list_fields(k, &fields) && set_transport(k, easy) &&
        set_request(k, easy, fields) && k->curl->multi_add_handle(multi, easy) == CURLM_OK) {
        result = perform(k, multi);
        k->curl->multi_remove_handle(multi, easy);
    }
    k->curl->easy_cleanup(easy);
    k->curl->multi_cleanup(multi);
    k->curl->slist_free_all(fields);
    asb_buf_free(&k->head);
    return result;
}

static const char *find_objection(const asb_http_request *request, const asb_gateway *gateway)
{
    if (request->form == ASB_HTTP_CONNECT)
        return "a gateway is not a proxy; other hosts need --allow-host";
    if (request->form == ASB_HTTP_ABSOLUTE &&
        (request->endpoint.port != gateway->port || !asb_host_is_loopback(&request->endpoint.host)))
        return "a gateway is not a proxy; other hosts need --allow-host";
    if (asb_http_is_echo_method(request->method))
        return "a gateway refuses TRACE, which would echo its headers";
    if (!asb_url_path_is_within(request->path, asb_span_of(gateway->path)))
        return "the path lies outside that of the gateway's URL; it needs a wider --gateway";
    return NULL;
}

/* METHOD /path for the record, without the query, which may be long or private. */
static void describe(const asb_http_request *request, char *out, size_t size)
{
    asb_span rest = request->form == ASB_HTTP_CONNECT ? asb_span_of("") : request->path;
    asb_span path = asb_span_cut(&rest, '?');

    snprintf(out, size, "%.*s %.*s", ASB_SPAN_ARGS(request->method), ASB_SPAN_ARGS(path));
    for (; *out; out++)
        if ((unsigned char)*out > '~')
            *out = '?';
}

void asb_gateway_call(asb_connection *c, const asb_gateway *gateway)
{
    char target[ASB_ENDPOINT_TEXT_SIZE];
    char text[MESSAGE_SIZE];
    asb_egress_decision decision = {
        .gateway = gateway->name,
        .target = asb_endpoint_format(&gateway->endpoint, 0, target),
        .request = text,
        .reason = find_objection(&c->request, gateway),
    };

    describe(&c->request, text, sizeof text);
    if (decision.reason) {
        asb_connection_refuse(c, 403, &decision);
        return;
    }
    if (asb_connection_allow(c, decision) < 0)
        return;

    call k = { .c = c, .gateway = gateway, .curl = &c->routes->gateways.curl };
    CURLcode result = transfer(&k);
    if (!k.head_sent) {
        snprintf(text, sizeof text, "gateway %s failed: %s", gateway->name,
                 k.curl->easy_strerror(result == CURLE_OK ? CURLE_GOT_NOTHING : result));
        asb_connection_answer(c, 502, text);
    } else if (result == CURLE_OK && k.chunked) {
        asb_connection_send_chunk(c, &c->client, asb_span_of(""));
    }
}
