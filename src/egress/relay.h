/* Carrying bytes between the two halves of a connection. */
#pragma once

#include "egress/connection.h"

/*
 * Looks at the client's first bytes before the server gets any. Returns 0 to let them and all
 * later ones through, -EAGAIN to see more, or another error to end the connection.
 */
typedef int asb_relay_gate(asb_connection *c, asb_span first_bytes);

/* Relay both ways, unread bytes first, until both sides have ended. gate may be NULL.
 * Returns the error of a gate that refused, and then the client may still be written to. */
int asb_relay(asb_connection *c, asb_relay_gate *gate);

/* Relay the server's bytes alone, until it ends. */
void asb_relay_response(asb_connection *c);
