/* Fuzzes the proxy's request parser, and checks what the proxy relies on when it accepts one. */
#include "base/util.h"
#include "egress/http.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* It is written into a new request, so it must not be able to end a line there. */
static void check_one_line(asb_span span)
{
    for (size_t i = 0; i < span.len; i++)
        require(span.at[i] != '\r' && span.at[i] != '\n' && span.at[i] != '\0');
}

/* The text that is resolved and sent on must mean the host that was checked. */
static void check_canonical(const asb_endpoint *endpoint)
{
    char text[ASB_ENDPOINT_TEXT_SIZE];
    asb_endpoint again;

    asb_endpoint_format(endpoint, 0, text);
    require(text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-_:[]")] == '\0');
    require(asb_endpoint_parse(text, strlen(text), &again) == 0);
    require(asb_host_equal(&again.host, &endpoint->host) && again.host.kind == endpoint->host.kind);
    require(again.port == endpoint->port && again.port != 0);
}

static void check_body(asb_http_request *request, asb_span rest)
{
    uint64_t promised = request->body.left;
    uint64_t total = 0;
    asb_span piece;

    while (asb_http_body_decode(&request->body, &rest, 7, &piece) == 0 && piece.len > 0) {
        require(piece.len <= 7);
        total += piece.len;
    }
    require(request->chunked || total <= promised);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    asb_http_request request;

    ssize_t head = asb_http_head_length(text, size);
    if (head < 0 || asb_http_parse_request((asb_span){ text, (size_t)head }, &request))
        return 0;

    require(!(request.chunked && request.has_length));
    if (request.form != ASB_HTTP_ORIGIN)
        check_canonical(&request.endpoint);
    if (request.form != ASB_HTTP_CONNECT) {
        check_one_line(request.path);
        asb_url_path_is_within(request.path, asb_span_of("/v1"));
    }
    check_one_line(request.method);
    for (size_t i = 0; i < request.field_count; i++) {
        check_one_line(request.fields[i].name);
        check_one_line(request.fields[i].value);
    }
    check_body(&request, (asb_span){ text + head, size - (size_t)head });
    return 0;
}
