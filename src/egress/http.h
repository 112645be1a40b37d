/* A strict parser for HTTP/1.x requests that come out of a sandbox. No I/O, no allocation. */
#pragma once

#include <sys/types.h>

#include "egress/host.h"

enum { ASB_HTTP_HEAD_MAX = 32768, ASB_HTTP_FIELDS_MAX = 100 };

/* A piece of the parsed buffer, not terminated. */
typedef struct {
    const char *at;
    size_t len;
} asb_span;

#define ASB_SPAN_ARGS(span) (int)(span).len, (span).at /* for "%.*s" */

typedef struct {
    asb_span name, value;
} asb_http_field;

typedef struct {
    asb_span scheme;
    asb_span user_info;
    asb_endpoint endpoint; /* its port is 0 when the URL has none */
    asb_span path;         /* with the query, without the fragment; may be empty */
} asb_url;

typedef enum {
    ASB_HTTP_CONNECT,  /* CONNECT host:port */
    ASB_HTTP_ABSOLUTE, /* GET http://host/path */
    ASB_HTTP_ORIGIN,   /* GET /path */
} asb_http_form;

/* Where a request's body ends. asb_http_body_decode() advances it. */
typedef struct {
    enum {
        ASB_BODY_DONE,
        ASB_BODY_SIZED,
        ASB_BODY_CHUNK_SIZE,
        ASB_BODY_CHUNK_DATA,
        ASB_BODY_CHUNK_END,
        ASB_BODY_TRAILER,
    } state;
    uint64_t left; /* of the body, or of the current chunk */
} asb_http_body;

typedef struct {
    asb_http_form form;
    asb_span method;
    asb_endpoint endpoint; /* unset in the origin form */
    asb_span path;         /* unset for CONNECT */
    bool http_1_0, chunked, has_length, expects_continue;
    asb_http_body body;
    size_t field_count;
    asb_http_field fields[ASB_HTTP_FIELDS_MAX];
} asb_http_request;

asb_span asb_span_of(const char *text);
bool asb_span_is(asb_span span, const char *text); /* ignores ASCII case */
asb_span asb_span_trim(asb_span span);

/* Split *rest at the first separator: returns what precedes it and leaves what follows. */
asb_span asb_span_cut(asb_span *rest, char separator);

/* Read SCHEME://[USER@]HOST[:PORT][/PATH]. Returns 0 or -EINVAL. */
int asb_url_parse(asb_span text, asb_url *ret);

/* Whether every server reads path as base or as something beneath it. base has no final slash. */
bool asb_url_path_is_within(asb_span path, asb_span base);

/* The length of the head with its empty line, -EAGAIN before that arrives, or -EMSGSIZE. */
ssize_t asb_http_head_length(const char *data, size_t len);

/* Take one line off *rest, without its ending. */
asb_span asb_http_take_line(asb_span *rest);

/* Read "Name: value". Returns 0 or -EINVAL. */
int asb_http_parse_field(asb_span line, asb_http_field *ret);

/* The code in a status line, or -EINVAL. */
int asb_http_parse_status(asb_span line);

/* Parse a whole head, into which *ret then points. Returns NULL, or what is wrong with it. */
const char *asb_http_parse_request(asb_span head, asb_http_request *ret);

/* Whether a field speaks of one connection, and so is not passed on. */
bool asb_http_is_hop_field(asb_span name);

/* Whether a request's field may be passed on: we write Host and the framing ourselves. */
bool asb_http_is_forwarded_field(asb_span name);

/*
 * Take framing and at most max bytes of content off *in. Returns 0 with the content, which is
 * empty only at the body's end; -EAGAIN when more input is needed; or -EINVAL.
 */
int asb_http_body_decode(asb_http_body *body, asb_span *in, size_t max, asb_span *ret_content);

/* Whether a server answers this method with the request's own headers. */
bool asb_http_is_echo_method(asb_span method);
