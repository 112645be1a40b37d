/* The host's cgroups around a gVisor sandbox. backend/under_gvisor.h says what they are for. */
#pragma once

#include "backend/backend.h"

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
