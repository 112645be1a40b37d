/* The allow-list proxy. */
#pragma once

#include "egress/connection.h"

/* Serve one request, CONNECT or plain HTTP, on a connection to the proxy's port. */
void asb_proxy_serve(asb_connection *c);

/* Serve a connection that came by a door, as if it had asked to CONNECT to `target`. */
void asb_proxy_serve_door(asb_connection *c, const asb_endpoint *target);
