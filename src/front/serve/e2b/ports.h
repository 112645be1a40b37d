/*
 * HTTP to a port inside a sandbox, chosen by a Host of the form PORT-ID.DOMAIN. What comes back is
 * the program's, so it is served under that name alone, and no page or call of ours is.
 */
#pragma once

#include "front/serve/server.h"

/* Where E2B's clients expect its own two daemons. The router answers for those. */
enum { ASB_E2B_ENVD_PORT = 49983, ASB_E2B_JUPYTER_PORT = 49999 };

/* Fills server->domain, which getHost() puts after PORT-ID. */
void asb_e2b_choose_domain(asb_server *server);

/* The port that the request's Host names, or 0 when that is no sandbox's name. */
unsigned asb_e2b_port_of(const asb_server *server, const asb_request *request,
                         char ret_id[ASB_BOX_ID_LENGTH + 1]);

/* Refuses a request for a port by answering it. */
void asb_e2b_admit_traffic(asb_server *server, asb_request *request);
