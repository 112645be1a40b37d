/* The allow-list proxy. */
#pragma once

#include "egress/connection.h"

/* Serve one request, CONNECT or plain HTTP, on a connection to the proxy's port. */
void asb_proxy_serve(asb_connection *c);
