/* Opening the outward half of a connection, as c->server_fd. */
#pragma once

#include "egress/connection.h"

/* Look target up. An address stands for itself, with no query. Returns NULL, or why it failed. */
const char *asb_resolve(asb_connection *c, const asb_endpoint *target, asb_addresses *ret);

/* Connect to the first address that answers, and return its index or a negative errno. */
int asb_dial(asb_connection *c, const asb_addresses *addresses);

/* Resolve and connect with no check: only for an endpoint that the operator gave. */
int asb_dial_trusted(asb_connection *c, const asb_endpoint *endpoint);

int asb_dial_unix(asb_connection *c, const char *path);
