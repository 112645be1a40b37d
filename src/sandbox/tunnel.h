/* Tunnels: connections from inside to the proxy and the gateways. */
#pragma once

#include "core/session/channel.h"
#include "sandbox/audit/audit.h"

typedef struct asb_tunnels asb_tunnels;

/*
 * Called after the back end's open() and before HELLO, when the policy allows a host or names a
 * gateway. Adds ports and variables to link->setup.
 */
int asb_tunnels_new(const asb_order *order, asb_link *link, asb_audit *audit, asb_tunnels **ret,
                    asb_error *err);

/* Serves the guest's connections from now on. Called after READY, before the session's thread. */
struct asb_session;
int asb_tunnels_serve(asb_tunnels *tunnels, struct asb_session *session, asb_error *err);

/* A command has ended: adds ASB_HIT_NETWORK and hints for the refusals since the last call. */
void asb_tunnels_report(asb_tunnels *tunnels, asb_result *result);

/* Joins every thread. Called once the session has ended, so every channel call fails at once. */
void asb_tunnels_free(asb_tunnels *tunnels);
