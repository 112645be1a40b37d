/* Serving a connection to a gateway's port. The operator chose the address, so none is checked. */
#include <stdio.h>
#include <string.h>

#include "egress/dial.h"
#include "egress/gateway.h"
#include "egress/relay.h"

int asb_gateway_connect(asb_connection *c, const asb_gateway *gateway)
{
    asb_egress_decision decision = { .gateway = gateway->name };
    char target[ASB_ENDPOINT_TEXT_SIZE];
    char reason[256];
    int r;

    if (gateway->kind == ASB_GATEWAY_UNIX) {
        r = asb_dial_unix(c, gateway->path);
    } else {
        r = asb_dial_trusted(c, &gateway->endpoint);
        decision.target = asb_endpoint_format(&gateway->endpoint, 0, target);
    }
    if (r < 0) {
        snprintf(reason, sizeof reason, "cannot connect to gateway %s: %s", gateway->name,
                 strerror(-r));
        decision.reason = reason;
    }
    int recorded = asb_connection_allow(c, decision);
    return r < 0 ? r : recorded;
}

void asb_gateway_serve(asb_connection *c, const asb_gateway *gateway)
{
    if (gateway->kind != ASB_GATEWAY_URL) {
        if (asb_gateway_connect(c, gateway) == 0)
            asb_relay(c, NULL);
    } else if (asb_connection_read_request(c, gateway->name) == 0) {
        asb_gateway_call(c, gateway);
    }
}
