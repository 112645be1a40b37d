/*
 * Everything that a sandbox may reach beyond its own loopback: the allow-list proxy and the
 * gateways. It is given one byte stream for each connection that a program made, and serves it on
 * a thread of its own.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

enum {
    ASB_EGRESS_CONNECTIONS_MAX = 128, /* the guest carries 64, but closes one before we do */
    ASB_EGRESS_REFUSALS_MAX = 10000,  /* in all, so that a program cannot fill the log's disk */
    ASB_EGRESS_GATEWAYS_MAX = 15,
    ASB_EGRESS_DOORS_MAX = 480,
};

typedef struct asb_egress asb_egress;

/* Any member may be NULL. The texts are printable ASCII, and hold no secret. */
typedef struct {
    bool allowed;
    const char *gateway;  /* its name, or NULL for the proxy */
    const char *target;   /* HOST:PORT, canonical */
    const char *address;  /* what the target resolved to */
    const char *upstream; /* the operator's proxy, when it was used */
    const char *request;  /* a URL gateway's METHOD /path */
    const char *reason;   /* why it was refused, or why an allowed connection failed */
} asb_egress_decision;

/* Where to listen inside, for programs that ignore the proxy variables. See doors.h. */
typedef struct {
    uint32_t index;
    bool for_queries; /* UDP, each datagram being one client; else TCP */
    const uint8_t *address;
    size_t address_size;
    uint16_t port;
} asb_egress_door;

/* Called from any thread, and maybe again for the same door, before any client is told of it. */
typedef void asb_egress_listen_fn(void *context, const asb_egress_door *door);

/* The lists end with NULL, or are NULL. They are copied. */
typedef struct {
    const char *const *allow_hosts, *const *gateways, *const *gateway_headers;
    /* Called from any thread, one call at a time. A failure cancels an allowed connection. */
    int (*report)(void *context, const asb_egress_decision *decision);
    asb_egress_listen_fn *listen;
    void *context;
} asb_egress_options;

/* Check the options, and read the secrets and the upstream proxy from the environment. */
int asb_egress_new(const asb_egress_options *options, asb_egress **ret, asb_error *err);

/* End every connection and wait for its thread. Calls on clients must fail by now. */
void asb_egress_free(asb_egress *egress);

/* The loopback ports to offer inside. Returns how many there are. */
size_t asb_egress_ports(const asb_egress *egress, uint16_t ret[static ASB_EGRESS_GATEWAYS_MAX + 1]);

/* Add the variables that tell programs of those ports to a list of NAME=VALUE. */
void asb_egress_environment(const asb_egress *egress, asb_strv *env);

/* Open the first doors, if any host is allowed. */
int asb_egress_open_doors(asb_egress *egress);

/* The program's end of a connection. One thread may read while another writes. */
typedef struct asb_egress_client {
    /* Returns how many bytes came, 0 at their end, -ETIMEDOUT or -EPIPE. */
    ssize_t (*read)(struct asb_egress_client *client, void *out, size_t size, int timeout_ms);
    int (*write)(struct asb_egress_client *client, const void *data, size_t size);
    int (*write_from_pipe)(struct asb_egress_client *client, int pipe_fd, size_t size);
    void (*end_writing)(struct asb_egress_client *client);
    void (*close)(struct asb_egress_client *client);
} asb_egress_client;

/*
 * Serve a connection made to port, and close client at its end. Never blocks, and is for one
 * thread at a time. After a failure, client has not been touched.
 */
int asb_egress_accept(asb_egress *egress, uint16_t port, asb_egress_client *client);

/* The same for one that came by a door. */
int asb_egress_accept_at_door(asb_egress *egress, uint32_t index, asb_egress_client *client);

/* Wait until the TCP and Unix gateways, and the doors, have all that the programs, now ended, sent
 * to them. */
void asb_egress_flush(const asb_egress *egress, int timeout_ms);
