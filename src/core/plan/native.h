/* The built-in engine, in parts, for the back ends that build on it. */
#pragma once

#include "core/plan/link.h"
#include "core/plan/sweep.h"

/*
 * Makes every decision, and fills in the link's setup, filter parts and `enforced` to match. The
 * caller has set plan->cgroups, plan->host_uid, plan->host_gid and ASB_PLAN_PRIVILEGED.
 */
int asb_native_plan_with(const asb_spec *spec, asb_link *link, asb_plan *plan, asb_error *err);

/*
 * Spawns the launcher in `mode`, with `extra_fd` (or -1) as its descriptor 3, and plans for this
 * host's cgroups and ids. The caller may amend the plan, sends it, and frees it even after a
 * failure.
 */
int asb_native_start(const asb_spec *spec, asb_link *link, const char *mode, int extra_fd,
                     asb_plan *plan, asb_error *err);

/* slot.c: makes room in the plan for a template. -ENOTSUP if the sandbox could not be reset. */
int asb_native_plan_slot(asb_link *link, asb_plan *plan, asb_error *err);

/* Adds the plan to the link's preamble. */
int asb_native_send_plan(asb_link *link, const asb_plan *plan, asb_error *err);

/* Blocks until the launcher has gone. Without `orderly`, it is first told to kill the sandbox. */
void asb_native_finish(asb_link *link, bool orderly);

/* Removes the cgroups and storage of keepers that were killed; counts them. `sweep` may be NULL. */
int asb_native_sweep(const asb_sweep *sweep, asb_error *err);
