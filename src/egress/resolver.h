/* The sandbox's DNS. It answers from the rules alone, so no query goes any further. */
#pragma once

#include "egress/connection.h"
#include "egress/doors.h"

/* Answers the one query that the client sends. */
void asb_resolver_serve(asb_connection *c, asb_doors *doors);
