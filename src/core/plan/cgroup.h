/*
 * Finding a place for a sandbox's cgroups. On v1 that is below the caller's own. On v2 a cgroup
 * that holds processes cannot give controllers to its children, so the routes are, in order:
 *
 *   1. --cgroup-parent;
 *   2. the caller's cgroup, if it is the root or the caller has stepped aside into a leaf;
 *   3. a delegated systemd scope, made once for each process;
 *   4. none, and the back end enforces the limits another way.
 */
#pragma once

#include "core/plan/sweep.h"
#include "core/policy/policy.h"
#include "core/wire/plan.h"

/* The leaf that holds our own processes, beside the sandboxes' cgroups. */
#define ASB_CGROUP_LEAF "agent-sandbox.supervisor"

/*
 * Sets the parent and the limit of each controller that the policy wants and this host offers.
 * Fails only when --cgroup-parent cannot be used.
 */
int asb_cgroup_plan_make(const asb_policy *policy, asb_cgroup_plan *ret, asb_error *err);

/* Lets a launcher that has not read its plan yet move its children into the planned cgroups. */
int asb_cgroup_admit(const asb_cgroup_plan *cgroups, pid_t launcher, asb_error *err);

/* Removes the empty cgroups of launchers that are gone, and counts them. `sweep` may be NULL. */
int asb_cgroup_sweep(const asb_cgroup_plan *cgroups, const asb_sweep *sweep);

/*
 * Opens route 2 by moving this process into a leaf, if it is alone in a cgroup that it may write
 * to; and undoes that. They are for our own command: the library never moves its host.
 */
void asb_cgroup_step_aside(void);
void asb_cgroup_step_back(void);

/*
 * Likewise for our own command: where the policy would take route 3, moves this process into the
 * scope. Call it before entering a PID namespace, from which systemd cannot be asked.
 */
void asb_cgroup_enter_scope(const asb_policy *policy);
