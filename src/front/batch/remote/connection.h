/* One kept-alive HTTP connection to a worker. */
#pragma once

#include "base/buf.h"
#include "base/libcurl.h"

typedef struct asb_connection {
    const asb_libcurl *curl;
    CURLM *multi;
    CURL *easy;
    /* May be NULL. Asked every few seconds while a POST waits; true gives the request up. */
    bool (*is_frozen)(void *userdata);
    void *userdata;
    size_t worker;               /* which of the URLs it goes to */
    struct asb_connection *next; /* among the idle ones */
} asb_connection;

typedef struct {
    long status; /* 0 when no whole answer came */
    bool sent;   /* a worker may have got the request */
    bool timed_out;
    uint64_t retry_after_ms;
    asb_buf body;
    char failure[CURL_ERROR_SIZE]; /* why no answer came */
} asb_reply;

/* `curl` and `headers` must outlive it. NULL when memory runs out. */
asb_connection *asb_connection_new(const asb_libcurl *curl, struct curl_slist *headers);
void asb_connection_free(asb_connection *connection);

/* Hangs up, so that a load balancer chooses a worker afresh for the next request. */
void asb_connection_reset(asb_connection *connection);

/* POSTs `body`, or GETs when it is NULL. Returns 0 even with no answer; -ECANCELED; -ENOMEM. */
int asb_connection_ask(asb_connection *connection, const char *url, const char *body, int cancel_fd,
                       asb_reply *reply);
