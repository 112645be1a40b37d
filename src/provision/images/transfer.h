/* One HTTP request to a registry, its token service or the host of its blobs. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/libcurl.h"

typedef struct {
    asb_libcurl curl;
    CURL *easy; /* keeps connections alive between requests */
    int cancel_fd;
} asb_http_client;

int asb_http_client_open(asb_http_client *client, int cancel_fd, asb_error *err);
void asb_http_client_close(asb_http_client *client);

/* Where the body of a successful answer goes. It is empty, or holds what an earlier try got. */
typedef struct {
    asb_buf *memory; /* or NULL, and then `fd` */
    int fd;
    uint64_t size, max_size;
    void (*on_progress)(void *userdata, uint64_t size); /* may be NULL */
    void *userdata;
} asb_sink;

typedef struct {
    const char *url;
    const char *authorization; /* the header's value, or NULL */
    const char *accept;        /* likewise */
    const char *form;          /* makes it a POST; or NULL */
} asb_http_request;

typedef struct {
    long status; /* 0 when no whole answer came, and then `failure` says why */
    CURLcode code;
    char failure[CURL_ERROR_SIZE];
    char challenge[2048]; /* WWW-Authenticate */
    char complaint[1024]; /* the start of the body of an answer that is no success */
    const char *location; /* of a redirect; it lives until the next request */
    uint64_t retry_after_ms;
} asb_http_answer;

/* Follows no redirect. Fails only for what another try cannot mend: a full sink, a cancel. */
int asb_http_transfer(asb_http_client *client, const asb_http_request *request, asb_sink *sink,
                      asb_http_answer *ret, asb_error *err);

/* Adds NAME=VALUE to a query or form, after a `&` unless it is the first. */
void asb_http_add_field(asb_buf *fields, const char *name, const char *value);

/* Whether a URL leads to this machine, where plain HTTP shows nothing to anybody. */
bool asb_http_is_loopback(const char *url);
