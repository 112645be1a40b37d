/* Gateways: single services of the operator's, each on a loopback port inside the sandbox. */
#pragma once

#include "base/libcurl.h"
#include "egress/egress.h"
#include "egress/host.h"

/*
 * Fixed, so that nothing has to be asked of the guest; below the ephemeral range, and away from
 * the ports that development servers take. Gateways follow the proxy's, in the order given.
 */
enum { ASB_PROXY_PORT = 31280 };

struct asb_connection;

typedef struct {
    enum { ASB_GATEWAY_TCP, ASB_GATEWAY_UNIX, ASB_GATEWAY_URL } kind;
    uint16_t port;           /* inside */
    char *name;              /* api */
    char *variable, *inside; /* GATEWAY_API, and its value */
    asb_endpoint endpoint;   /* for TCP and URL */
    char *path;              /* the socket's, or the URL's without a final slash */
    bool tls;
    char **headers; /* "Name: value", with secrets filled in */
    size_t header_count;
} asb_gateway;

typedef struct {
    asb_gateway items[ASB_EGRESS_GATEWAYS_MAX];
    size_t count;
    bool has_curl; /* loaded for the first URL */
    asb_libcurl curl;
    char *ca_file, *ca_dir;
} asb_gateways;

/* Add one --gateway value to a zeroed or filled set. Clear the set even after a failure. */
int asb_gateways_add(asb_gateways *gateways, const char *text, asb_error *err);

/* Add one --gateway-header value, taking each ${NAME} from the environment. */
int asb_gateways_add_header(asb_gateways *gateways, const char *text, asb_error *err);

void asb_gateways_clear(asb_gateways *gateways);

/* The gateway that listens at this endpoint inside the sandbox, or NULL. */
const asb_gateway *asb_gateways_find(const asb_gateways *gateways, const asb_endpoint *inside);

/* Serve a connection to the gateway's port. */
void asb_gateway_serve(struct asb_connection *c, const asb_gateway *gateway);

/* Connect c->server to a TCP or Unix gateway, and record it. */
int asb_gateway_connect(struct asb_connection *c, const asb_gateway *gateway);

/* Make the request in c->request of a URL gateway, and stream back its answer. */
void asb_gateway_call(struct asb_connection *c, const asb_gateway *gateway);
