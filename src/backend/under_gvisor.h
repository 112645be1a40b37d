/*
 * Limits under gVisor. A host cgroup sees only gVisor's own kernel: it counts that kernel's threads
 * and memory, and going over ends the whole sandbox. So the guest applies the policy's limits
 * inside, and the host's cgroups stand behind them with room for the kernel.
 */
#pragma once

#include "core/plan/link.h"

/* Has the guest limit memory and processes, and raises each host limit that is not 0. */
void asb_gvisor_limit_inside(const asb_policy *policy, asb_link *link, uint64_t *host_memory_bytes,
                             uint64_t *host_pids);
