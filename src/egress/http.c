/*
 * A strict parser for HTTP/1.x requests (RFC 9112). A request is never passed on as it came: it
 * is written afresh from these parts, so a server cannot see a second request where we saw one.
 */
#include "egress/http.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"

enum { CHUNK_LINE_MAX = 4096 };

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static char lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static asb_span after(asb_span span, size_t len)
{
    return (asb_span){ span.at + len, span.len - len };
}

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}

/* The start of span, up to its first character from set. */
static asb_span until(asb_span span, const char *set)
{
    size_t len = 0;
    while (len < span.len && !is_one_of(span.at[len], set))
        len++;
    return (asb_span){ span.at, len };
}

asb_span asb_span_of(const char *text)
{
    return (asb_span){ text, strlen(text) };
}

bool asb_span_is(asb_span span, const char *text)
{
    if (span.len != strlen(text))
        return false;
    for (size_t i = 0; i < span.len; i++)
        if (lower(span.at[i]) != lower(text[i]))
            return false;
    return true;
}

asb_span asb_span_trim(asb_span span)
{
    while (span.len > 0 && is_one_of(span.at[0], " \t"))
        span = after(span, 1);
    while (span.len > 0 && is_one_of(span.at[span.len - 1], " \t"))
        span.len--;
    return span;
}

asb_span asb_span_cut(asb_span *rest, char separator)
{
    asb_span first = until(*rest, (const char[]){ separator, '\0' });
    *rest = after(*rest, first.len < rest->len ? first.len + 1 : first.len);
    return first;
}

static bool is_token(asb_span span)
{
    for (size_t i = 0; i < span.len; i++)
        if (!is_one_of(span.at[i], ALPHANUMERIC "!#$%&'*+-.^_`|~"))
            return false;
    return span.len > 0;
}

/* Whether span holds a control character other than those in allowed. */
static bool has_control(asb_span span, const char *allowed)
{
    for (size_t i = 0; i < span.len; i++) {
        unsigned char c = (unsigned char)span.at[i];
        if ((c <= ' ' || c == 0x7f) && !is_one_of(span.at[i], allowed))
            return true;
    }
    return false;
}

/* Fifteen digits cannot overflow, and are more than any body needs. */
static int parse_number(asb_span span, unsigned base, uint64_t *ret)
{
    static const char digits[] = "0123456789abcdef";
    uint64_t value = 0;

    if (span.len == 0 || span.len > 15)
        return -EINVAL;
    for (size_t i = 0; i < span.len; i++) {
        const char *digit = memchr(digits, lower(span.at[i]), base);
        if (!digit)
            return -EINVAL;
        value = value * base + (uint64_t)(digit - digits);
    }
    *ret = value;
    return 0;
}

int asb_url_parse(asb_span text, asb_url *ret)
{
    asb_url url = { .scheme = until(text, ":"), .user_info = { text.at, 0 } };
    asb_span rest = after(text, url.scheme.len);

    if (has_control(text, "") || !is_token(url.scheme) || rest.len < 3 ||
        memcmp(rest.at, "://", 3) != 0)
        return -EINVAL;
    rest = after(rest, 3);
    asb_span authority = until(rest, "/?#");
    url.path = until(after(rest, authority.len), "#");

    /* Some parsers end the host at a backslash, others do not. */
    if (memchr(authority.at, '\\', authority.len))
        return -EINVAL;
    const char *at_sign = memrchr(authority.at, '@', authority.len);
    if (at_sign) {
        url.user_info = (asb_span){ authority.at, (size_t)(at_sign - authority.at) };
        authority = after(authority, url.user_info.len + 1);
    }
    if (asb_endpoint_parse(authority.at, authority.len, &url.endpoint) < 0)
        return -EINVAL;
    *ret = url;
    return 0;
}

/* Undo percent-encoding until none is left: %252e and %25%32%65 are dots. `out` has text's size. */
static asb_span decode_fully(asb_span text, char *out)
{
    size_t len = 0;
    uint64_t code;

    for (size_t i = 0; i < text.len; i++) {
        out[len++] = text.at[i];
        while (len >= 3 && out[len - 3] == '%' &&
               parse_number((asb_span){ out + len - 2, 2 }, 16, &code) == 0) {
            len -= 2;
            out[len - 1] = (char)code;
        }
    }
    return (asb_span){ out, len };
}

/* Servers differ on what ends a segment, so ".." counts wherever one of them would see it. */
static bool climbs(asb_span path)
{
    size_t dots = 0;
    bool only_dots = true;

    for (size_t i = 0; i < path.len; i++) {
        char c = path.at[i];
        if ((unsigned char)c <= ' ' || is_one_of(c, "/\\;?#")) {
            if (only_dots && dots == 2)
                return true;
            dots = 0;
            only_dots = true;
        } else if (c == '.') {
            dots++;
        } else {
            only_dots = false;
        }
    }
    return only_dots && dots == 2;
}

bool asb_url_path_is_within(asb_span path, asb_span base)
{
    path = until(path, "?");
    if (base.len == 0)
        return true;
    if (path.len < base.len || memcmp(path.at, base.at, base.len) != 0 ||
        (path.len > base.len && path.at[base.len] != '/'))
        return false;
    ASB_AUTO_FREE char *room = malloc(path.len);
    return room && !climbs(decode_fully(path, room));
}

asb_span asb_http_take_line(asb_span *rest)
{
    asb_span line = asb_span_cut(rest, '\n');
    if (line.len > 0 && line.at[line.len - 1] == '\r')
        line.len--;
    return line;
}

ssize_t asb_http_head_length(const char *data, size_t len)
{
    asb_span rest = { data, len < ASB_HTTP_HEAD_MAX ? len : ASB_HTTP_HEAD_MAX };

    while (memchr(rest.at, '\n', rest.len))
        if (asb_http_take_line(&rest).len == 0)
            return rest.at - data;
    return len >= ASB_HTTP_HEAD_MAX ? -EMSGSIZE : -EAGAIN;
}

int asb_http_parse_field(asb_span line, asb_http_field *ret)
{
    asb_span value = line;
    asb_span name = asb_span_cut(&value, ':');

    if (name.len == line.len || !is_token(name) || has_control(value, " \t"))
        return -EINVAL;
    *ret = (asb_http_field){ name, asb_span_trim(value) };
    return 0;
}

static bool is_version(asb_span span)
{
    return asb_span_is(span, "HTTP/1.1") || asb_span_is(span, "HTTP/1.0");
}

int asb_http_parse_status(asb_span line)
{
    uint64_t code;

    if (!is_version(asb_span_cut(&line, ' ')) ||
        parse_number(asb_span_cut(&line, ' '), 10, &code) < 0 || code < 100 || code > 999)
        return -EINVAL;
    return (int)code;
}

static const char *parse_target(asb_span target, asb_http_request *request)
{
    asb_url url;

    if (target.len == 0 || has_control(target, ""))
        return "the request's target is empty or holds a control character";
    if (asb_span_is(request->method, "CONNECT")) {
        request->form = ASB_HTTP_CONNECT;
        if (asb_endpoint_parse(target.at, target.len, &request->endpoint) < 0 ||
            request->endpoint.port == 0)
            return "CONNECT needs a valid HOST:PORT";
        return NULL;
    }
    if (target.at[0] == '/') {
        request->form = ASB_HTTP_ORIGIN;
        request->path = until(target, "#");
        return NULL;
    }
    if (asb_url_parse(target, &url) < 0)
        return "the request's URL has no valid host";
    if (!asb_span_is(url.scheme, "http"))
        return "only http:// URLs are forwarded; use CONNECT for anything else";
    request->form = ASB_HTTP_ABSOLUTE;
    request->path = url.path;
    request->endpoint = url.endpoint;
    if (request->endpoint.port == 0)
        request->endpoint.port = 80;
    return NULL;
}

static const char *note_framing(const asb_http_field *field, asb_http_request *request)
{
    bool is_length = asb_span_is(field->name, "content-length");

    if (asb_span_is(field->name, "expect"))
        request->expects_continue = asb_span_is(field->value, "100-continue") && !request->http_1_0;
    if (!is_length && !asb_span_is(field->name, "transfer-encoding"))
        return NULL;
    if (request->has_length || request->chunked)
        return "the body's length is given twice";
    if (is_length) {
        if (parse_number(field->value, 10, &request->body.left) < 0)
            return "Content-Length is not a number";
        request->has_length = true;
        request->body.state = request->body.left > 0 ? ASB_BODY_SIZED : ASB_BODY_DONE;
        return NULL;
    }
    if (!asb_span_is(field->value, "chunked") || request->http_1_0)
        return "the only transfer coding is HTTP/1.1's chunked";
    request->chunked = true;
    request->body.state = ASB_BODY_CHUNK_SIZE;
    return NULL;
}

const char *asb_http_parse_request(asb_span head, asb_http_request *ret)
{
    asb_span line = asb_http_take_line(&head);

    *ret = (asb_http_request){ .method = asb_span_cut(&line, ' ') };
    asb_span target = asb_span_cut(&line, ' ');
    if (!is_token(ret->method) || !is_version(line))
        return "this is not an HTTP/1 request";
    ret->http_1_0 = asb_span_is(line, "HTTP/1.0");

    const char *problem = parse_target(target, ret);
    while (!problem && (line = asb_http_take_line(&head)).len > 0) {
        if (ret->field_count == ASB_HTTP_FIELDS_MAX)
            return "the request has too many header fields";
        asb_http_field *field = &ret->fields[ret->field_count++];
        if (asb_http_parse_field(line, field) < 0)
            return "a header field is malformed";
        problem = note_framing(field, ret);
    }
    return problem;
}

static bool is_listed(asb_span name, const char *const *list)
{
    while (*list && !asb_span_is(name, *list))
        list++;
    return *list != NULL;
}

bool asb_http_is_echo_method(asb_span method)
{
    return asb_span_is(method, "TRACE") || asb_span_is(method, "TRACK");
}

bool asb_http_is_hop_field(asb_span name)
{
    static const char *const names[] = {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "upgrade",
        NULL,
    };
    return is_listed(name, names);
}

bool asb_http_is_forwarded_field(asb_span name)
{
    static const char *const ours[] = { "content-length", "expect", "host", "transfer-encoding",
                                        NULL };
    return !asb_http_is_hop_field(name) && !is_listed(name, ours);
}

/* Chunk extensions and trailers are read and dropped. */
static int read_chunk_line(asb_http_body *body, asb_span line)
{
    switch (body->state) {
    case ASB_BODY_CHUNK_SIZE:
        if (parse_number(asb_span_trim(until(line, ";")), 16, &body->left) < 0)
            return -EINVAL;
        body->state = body->left > 0 ? ASB_BODY_CHUNK_DATA : ASB_BODY_TRAILER;
        return 0;
    case ASB_BODY_CHUNK_END:
        body->state = ASB_BODY_CHUNK_SIZE;
        return line.len == 0 ? 0 : -EINVAL;
    default:
        if (line.len == 0)
            body->state = ASB_BODY_DONE;
        return 0;
    }
}

int asb_http_body_decode(asb_http_body *body, asb_span *in, size_t max, asb_span *ret_content)
{
    while (body->state != ASB_BODY_SIZED && body->state != ASB_BODY_CHUNK_DATA) {
        if (body->state == ASB_BODY_DONE) {
            *ret_content = (asb_span){ in->at, 0 };
            return 0;
        }
        if (!memchr(in->at, '\n', in->len < CHUNK_LINE_MAX ? in->len : CHUNK_LINE_MAX))
            return in->len < CHUNK_LINE_MAX ? -EAGAIN : -EINVAL;
        if (read_chunk_line(body, asb_http_take_line(in)) < 0)
            return -EINVAL;
    }
    if (in->len == 0)
        return -EAGAIN;

    size_t len = in->len < max ? in->len : max;
    if (len > body->left)
        len = (size_t)body->left;
    *ret_content = (asb_span){ in->at, len };
    *in = after(*in, len);
    body->left -= len;
    if (body->left == 0)
        body->state = body->state == ASB_BODY_SIZED ? ASB_BODY_DONE : ASB_BODY_CHUNK_END;
    return 0;
}
