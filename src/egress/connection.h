/*
 * One connection from a sandbox, served by a thread of its own. Every wait ends at once when
 * the sandbox closes.
 */
#pragma once

#include <stdatomic.h>

#include "base/buf.h"
#include "egress/egress.h"
#include "egress/gateway.h"
#include "egress/http.h"
#include "egress/rules.h"
#include "egress/upstream.h"

enum {
    ASB_PEER_BUFFER_SIZE = 256 * 1024,
    ASB_CLIENT_TIMEOUT_MS = 60000, /* for the next piece of a request, and after a half-close */
    ASB_WAIT_FOREVER = -1,
};

/* All that a sandbox may reach. It does not change once a connection exists. */
typedef struct {
    asb_rules rules;
    asb_upstreams upstreams;
    asb_gateways gateways;
} asb_routes;

typedef struct {
    asb_span unread;
    char buffer[ASB_PEER_BUFFER_SIZE];
} asb_peer;

typedef struct asb_connection {
    const asb_routes *routes;
    int (*report)(struct asb_connection *connection, const asb_egress_decision *decision);
    int stop_fd;
    int server_fd; /* non-blocking; -1 until it is connected */
    asb_egress_client *stream;
    atomic_uint *sending; /* counts this connection until asb_connection_sent_all(); or NULL */
    bool by_door;         /* the client speaks no HTTP with us, so it gets no answer of ours */
    bool ended_writing;
    uint64_t give_up_ns; /* see asb_connection_abandoned() */

    asb_peer client, server;
    asb_http_request request;
    char head[ASB_HTTP_HEAD_MAX]; /* what request points into */
} asb_connection;

void asb_connection_init(asb_connection *c, const asb_routes *routes, int stop_fd,
                         asb_egress_client *stream);

/* Wait for events on fd. Returns 0, -ETIMEDOUT or -ECANCELED. */
int asb_connection_wait(asb_connection *c, int fd, short events, int timeout_ms);

/* Add to peer->unread. Returns 0, -ENODATA at the end of the stream, or another error. */
int asb_connection_receive(asb_connection *c, asb_peer *peer, int timeout_ms);

/*
 * Whether to stop waiting for the answer to a request that was read in full. A client that has
 * gone looks like one that has only finished sending, so that gets a minute of silence. Without
 * this, calls that the program gave up on would fill every slot.
 */
bool asb_connection_abandoned(asb_connection *c);

/* Receive more of a response, waiting for as long as the client does. */
int asb_connection_await_server(asb_connection *c);

int asb_connection_send(asb_connection *c, asb_peer *peer, asb_span data);
int asb_connection_send_buf(asb_connection *c, asb_peer *peer, const asb_buf *buf);

/* Send data as one chunk of a chunked body. An empty one ends the body. */
int asb_connection_send_chunk(asb_connection *c, asb_peer *peer, asb_span data);

/* Note that nothing more will go to the server. */
void asb_connection_sent_all(asb_connection *c);

/* Tell the client that nothing more will come. */
void asb_connection_end_writing(asb_connection *c);

/* Take a message's head, which is valid until the next receive from that peer. */
int asb_connection_read_head(asb_connection *c, asb_peer *peer, asb_span *ret);

/* Take at most max bytes of the request's body. An empty result is its end. */
int asb_connection_read_body(asb_connection *c, size_t max, asb_span *ret);

/* Fill c->request. A malformed one is refused here, in the name of gateway (or NULL). */
int asb_connection_read_request(asb_connection *c, const char *gateway);

/* Answer with an error of our own. message is one line, free of unchecked text. */
void asb_connection_answer(asb_connection *c, int status, const char *message);

/* Record a refusal, then answer with its reason. */
void asb_connection_refuse(asb_connection *c, int status, const asb_egress_decision *decision);

/* Record that the connection is allowed. If that fails, the client is told, and it is not. */
int asb_connection_allow(asb_connection *c, asb_egress_decision decision);

void asb_connection_close(asb_connection *c);
