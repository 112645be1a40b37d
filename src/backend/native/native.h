/* The built-in engine, in parts, for the back ends that build on it. */
#pragma once

#include "backend/backend.h"

extern const asb_backend asb_backend_native;

/*
 * Makes every decision, and fills in the link's setup, filter parts and `enforced` to match. The
 * caller has set plan->cgroups, plan->host_uid, plan->host_gid and ASB_PLAN_PRIVILEGED.
 */
int asb_native_plan_with(asb_link *link, asb_plan *plan, asb_error *err);

/* The same for this host, whose cgroups and ids it finds. Free the plan even after a failure. */
int asb_native_plan(asb_link *link, asb_plan *plan, asb_error *err);

/* Adds the plan to the link's preamble. */
int asb_native_send_plan(asb_link *link, const asb_plan *plan, asb_error *err);
