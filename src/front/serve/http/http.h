/*
 * The HTTP server: a thread for each connection, and a bound on all that a client can make it
 * hold. The process must ignore SIGPIPE.
 */
#pragma once

#include "front/serve/http/request.h"

typedef struct asb_http asb_http;

typedef struct {
    const char *tls_cert, *tls_key; /* PEM text that outlives the server, or NULL */
    uint64_t max_connections, max_body_bytes, max_spool_bytes, header_timeout_ms;

    /* `admit` sees the headers, and may refuse by answering. `handle` sees the body, and answers.
     */
    void (*admit)(void *userdata, asb_request *request);
    void (*handle)(void *userdata, asb_request *request);
    void (*answered)(void *userdata, unsigned status);
    void *userdata;
} asb_http_options;

typedef struct {
    uint64_t connections, body_bytes, spool_bytes, download_bytes;
    uint64_t answering; /* requests that are being handled, or whose answer is being sent */
} asb_http_load;

/* Serves on `listen_fd`, which it takes. */
int asb_http_start(int listen_fd, const asb_http_options *options, asb_http **ret, asb_error *err);

/* Hangs up on clients that are past their deadline. Call it a few times a second. */
void asb_http_tick(asb_http *http);

asb_http_load asb_http_get_load(asb_http *http);

/* Raises the request's share of the memory for bodies to `size`. False after answering with 429. */
bool asb_http_reserve_memory(asb_http *http, asb_request *request, uint64_t size);

/*
 * Counts `size` bytes against the bound on large answers until this one has been sent. One answer
 * alone always fits. False after answering with 429.
 */
bool asb_http_reserve_download(asb_http *http, asb_request *request, uint64_t size);

/* Answers 101, and then gives the connection to `tunnel`, which it takes. */
void asb_reply_switched(asb_request *request, asb_tunnel *tunnel);

/* Makes every request's gone_fd readable, now and from now on. */
void asb_http_give_up(asb_http *http);

/* Closes every connection and waits for its thread. Accepts NULL. */
void asb_http_stop(asb_http *http);
