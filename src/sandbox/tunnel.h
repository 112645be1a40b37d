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

/*
 * A program connected to setup.ports[index]. Called on the session's thread with its lock held,
 * so it must not block or use the channel: hand that to a thread, which ends with
 * asb_channel_close(). A negative return leaves the channel to the caller, who drops it.
 */
int asb_tunnels_accept(asb_tunnels *tunnels, uint32_t index, asb_channel *channel);

/* A command has ended: adds ASB_HIT_NETWORK and hints for the refusals since the last call. */
void asb_tunnels_report(asb_tunnels *tunnels, asb_result *result);

/* Joins every thread. Called once the session has ended, so every channel call fails at once. */
void asb_tunnels_free(asb_tunnels *tunnels);
