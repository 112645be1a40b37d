/* The limits inside a gVisor sandbox, whether we or an engine started it. */
#include "backend/under_gvisor.h"

#include "core/filter/filter.h"

#define KERNEL_MEMORY_BYTES (64 * ASB_MIB)

/* On the ptrace platform each task inside costs a varying number outside, often over twenty. */
enum { KERNEL_TASKS = 256, HOST_TASKS_PER_TASK = 48 };

void asb_gvisor_limit_inside(const asb_policy *policy, asb_link *link, uint64_t *host_memory_bytes,
                             uint64_t *host_pids)
{
    if (asb_policy_wants(policy, ASB_P_MEMORY)) {
        link->setup.flags |= ASB_SETUP_WATCH_MEMORY;
        link->enforced.by[ASB_P_MEMORY] = *host_memory_bytes ? "watchdog+cgroup" : "watchdog";
        if (!*host_memory_bytes)
            link->filter_parts |= ASB_BIT(ASB_FILTER_NO_HIDDEN_MEMORY);
    }
    /* This kernel has no other users of the uid, and the guest is one of its processes. */
    if (asb_policy_wants(policy, ASB_P_PIDS)) {
        link->setup.nproc = policy->pids + 1;
        link->enforced.by[ASB_P_PIDS] = "rlimit";
    }
    if (*host_memory_bytes)
        *host_memory_bytes += KERNEL_MEMORY_BYTES;
    if (*host_pids)
        *host_pids = KERNEL_TASKS + *host_pids * HOST_TASKS_PER_TASK;
}
