/* The part of the audit trail that sandbox/hooks.h does not declare. */
#pragma once

#include "egress/egress.h"

struct asb_audit;

/* Logs one decision of the proxy. Accepts a NULL `audit`. */
int asb_audit_network(struct asb_audit *audit, const asb_egress_decision *decision);
