/* One HTTP request, and the ways to answer it. A handler has its connection's thread to itself. */
#pragma once

#include "base/json_document.h"
#include "front/serve/http/json.h"
#include "front/serve/http/libmhd.h"
#include "front/serve/http/spool.h"
#include "front/serve/http/tunnel.h"

/* Each protocol has its own form for a failure. */
typedef enum {
    ASB_DIALECT_OWN,     /* {"error": TEXT} */
    ASB_DIALECT_FUSION,  /* the same, with 504 for "try again", as trainers retry on no other */
    ASB_DIALECT_E2B,     /* {"code": STATUS, "message": TEXT} */
    ASB_DIALECT_CONNECT, /* {"code": NAME, "message": TEXT} */
    ASB_DIALECT_CONNECT_STREAM, /* the same, in the last envelope of a stream */
} asb_dialect;

typedef struct {
    const char *method, *path;
    const char *target; /* the path and query, as they were sent */
    asb_buf body;
    asb_spool spool; /* in place of `body`, past --max-body */
    int gone_fd;     /* readable once the client has left or the server gives up on it */
    bool surplus;    /* its connection is past the bound */

    /* Set by the router. */
    asb_dialect dialect;
    const void *route;
    char parameter[64]; /* the step of the path that the route's '*' matched */
    char box_id[32];    /* the sandbox whose key it showed */
    bool as_root, may_spool;

    bool body_copied; /* a handler keeps a copy, so the body counts until the answer has ended */
    unsigned status;  /* 0 until it is answered */
    uint64_t download_bytes;
    asb_tunnel *tunnel; /* what the connection becomes after an answer of 101 */
    struct MHD_Response *response;
    struct MHD_Connection *connection;
    const asb_libmhd *mhd;
} asb_request;

/* NULL when it is absent. One that holds a NUL reads as "", never as the part before it. */
const char *asb_request_header(const asb_request *request, const char *name);
const char *asb_request_query(const asb_request *request, const char *name);

typedef void asb_header_visit(void *userdata, const char *name, const char *value);
void asb_request_each_header(const asb_request *request, asb_header_visit *visit, void *userdata);

/* The Content-Length, or 0; and whether the headers say that a body follows, sized or not. */
uint64_t asb_request_announced_size(const asb_request *request);
bool asb_request_announces_body(const asb_request *request);

/* The body, with each value as it was written. False after answering. */
bool asb_request_document(asb_request *request, asb_document *ret);

/* The body as a JSON object; an empty body is an empty one. NULL after answering. */
json_t *asb_request_json(asb_request *request);

/* A member of a JSON object, and the one place where its value goes. Values are borrowed. */
typedef struct {
    const char *name;
    const char **text;
    double *number;
    bool *flag;
    json_t **bytes; /* a string that may hold NUL */
    json_t **object, **text_list, **text_map;
    bool required;
} asb_member;

/* Reads members; one that is absent or null keeps its default. False after answering with 400. */
bool asb_request_members(asb_request *request, json_t *object, const asb_member *members);
#define asb_request_read(request, object, ...)                                                     \
    asb_request_members(request, object, (const asb_member[]){ __VA_ARGS__, { 0 } })

/* Each of these replaces any earlier answer. `data` is copied, and `body` and `value` are taken. */
void asb_reply(asb_request *request, unsigned status, const char *type, const void *data,
               size_t size);
void asb_reply_buf(asb_request *request, unsigned status, const char *type, asb_buf *body);
void asb_reply_json(asb_request *request, unsigned status, json_t *value);
void asb_reply_problem(asb_request *request, unsigned status, const char *format, ...)
    ASB_PRINTF(3, 4);

/* Answers with an error's message and hint. */
void asb_reply_error(asb_request *request, unsigned status, const asb_error *error);
void asb_reply_no_memory(asb_request *request);

/* Adds a header to the answer that was just made. */
void asb_reply_header(asb_request *request, const char *name, const char *value);

typedef struct {
    const char *type;
    const char *filler; /* a static message that clients ignore, sent when the stream is idle */
    size_t filler_size;
} asb_stream_format;

/*
 * Answers 200 with whatever is written to the returned socket, until it is closed. Write whole
 * messages. The socket becomes readable when the client has left. Negative after answering 500.
 */
int asb_reply_stream(asb_request *request, const asb_stream_format *format);

/* Writes a value, which it takes, as one line of ASCII. A client that has left is no error. */
void asb_stream_line(int stream_fd, json_t *value);

/* Makes the answer break off, with no proper end, and waits until it has. */
void asb_stream_cut(int stream_fd);
