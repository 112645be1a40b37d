/*
 * Limits under gVisor. A host cgroup sees only gVisor's own kernel: it counts that kernel's threads
 * and memory, and going over ends the whole sandbox. So the guest applies the policy's limits
 * inside, and the host's cgroups stand behind them with room for the kernel.
 */
#pragma once

#include "backend/backend.h"

/* Has the guest limit memory and processes, and raises each host limit that is not 0. */
void asb_gvisor_limit_inside(const asb_policy *policy, asb_link *link, uint64_t *host_memory_bytes,
                             uint64_t *host_pids);

/* The host's cgroups around one runsc. */
typedef struct {
    asb_cgroup_plan plan;
    char *folders[ASB_CGROUP_COUNT];
} asb_fence;

/* Chooses the mechanisms, and records them in link->enforced. */
int asb_fence_plan(const asb_policy *policy, asb_link *link, asb_fence *fence, asb_error *err);

/* Encloses link->child, which must not have started anything yet. */
int asb_fence_enclose(asb_fence *fence, const asb_order *order, const asb_link *link,
                      asb_error *err);

bool asb_fence_saw_oom(const asb_fence *fence);

/* Waits until the cgroups are empty, and removes them. */
void asb_fence_free(asb_fence *fence);
