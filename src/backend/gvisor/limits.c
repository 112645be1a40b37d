/* The host's cgroups around a gVisor sandbox. */
#include "backend/gvisor/limits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/under_gvisor.h"
#include "base/io.h"
#include "core/plan/cgroup.h"

enum { CPU_PERIOD_US = 100000, EMPTY_WAIT_MS = 10000, EMPTY_POLL_MS = 2 };

int asb_fence_plan(const asb_policy *policy, asb_link *link, asb_fence *fence, asb_error *err)
{
    asb_cgroup_plan *plan = &fence->plan;
    int r = asb_cgroup_plan_make(policy, plan, err);
    if (r < 0)
        return r;
    asb_cgroup_sweep(plan, NULL);
    asb_gvisor_limit_inside(policy, link, &plan->memory_bytes, &plan->pids);
    if (!asb_policy_wants(policy, ASB_P_CPUS))
        return 0;
    if (plan->millicpus)
        link->enforced.by[ASB_P_CPUS] = plan->version == 2 ? "cgroup-v2" : "cgroup-v1";
    else if (policy->millicpus % 1000 == 0)
        link->enforced.by[ASB_P_CPUS] = "affinity";
    return 0;
}

static int limit_memory(int dir_fd, bool v2, uint64_t bytes)
{
    int r = asb_write_text(dir_fd, v2 ? "memory.max" : "memory.limit_in_bytes", "%" PRIu64, bytes);
    if (r < 0)
        return r;
    /* A kernel that does not count swap lacks these files. */
    r = v2 ? asb_write_text(dir_fd, "memory.swap.max", "0")
           : asb_write_text(dir_fd, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes);
    if (r == -ENOENT)
        return v2 ? 0 : asb_write_text(dir_fd, "memory.swappiness", "0");
    return r;
}

static int set_limit(const asb_cgroup_plan *plan, asb_controller controller, int dir_fd)
{
    bool v2 = plan->version == 2;
    uint64_t quota_us = ASB_MAX(plan->millicpus * CPU_PERIOD_US / 1000, 1000);
    if (controller == ASB_CGROUP_MEMORY)
        return limit_memory(dir_fd, v2, plan->memory_bytes);
    if (controller == ASB_CGROUP_PIDS)
        return asb_write_text(dir_fd, "pids.max", "%" PRIu64, plan->pids);
    return asb_write_text(dir_fd, v2 ? "cpu.max" : "cpu.cfs_quota_us", "%" PRIu64, quota_us);
}

static int make_and_enter(const char *folder, const asb_cgroup_plan *plan,
                          asb_controller controller, pid_t pid)
{
    if (mkdir(folder, 0755) < 0 && errno != EEXIST)
        return asb_errno();
    ASB_AUTO_CLOSE int dir_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return asb_errno();
    int r = set_limit(plan, controller, dir_fd);
    if (r < 0)
        return r;
    return asb_write_text(dir_fd, "cgroup.procs", "%d", (int)pid);
}

/* On v2 all controllers share one folder. It is named as native's are, so one sweep serves both. */
static int join(asb_fence *fence, asb_controller controller, const asb_order *order,
                const asb_link *link)
{
    char *folder;
    if (asprintf(&folder, "%s/" ASB_CGROUP_PREFIX "%d-%s", fence->plan.parents[controller],
                 (int)link->child.pid, order->id) < 0)
        return -ENOMEM;
    fence->folders[controller] = folder;
    /* Until it holds a process, a sweep in another PID namespace takes it for a stray. */
    int r = -ENOENT;
    for (int attempt = 0; attempt < 100 && (r == -ENOENT || r == -ENODEV); attempt++)
        r = make_and_enter(folder, &fence->plan, controller, link->child.pid);
    return r;
}

/* The program cannot widen this, since its own calls end in gVisor's kernel. */
static int pin(pid_t pid, uint64_t millicpus)
{
    cpu_set_t allowed, chosen;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return asb_errno();
    CPU_ZERO(&chosen);
    /* Starting from the pid spreads sandboxes over the CPUs. */
    int count = CPU_COUNT(&allowed), rank = pid % count;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && (uint64_t)(rank++ % count) * 1000 < millicpus)
            CPU_SET(cpu, &chosen);
    return asb_checked(sched_setaffinity(pid, sizeof chosen, &chosen));
}

int asb_fence_enclose(asb_fence *fence, const asb_order *order, const asb_link *link,
                      asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    int r = asb_cgroup_admit(&fence->plan, link->child.pid, err);
    if (r < 0)
        return r;
    for (asb_controller i = 0; i < ASB_CGROUP_CPUACCT; i++)
        if (fence->plan.parents[i] && (r = join(fence, i, order, link)) < 0)
            return asb_refuse(err, r, "name another with --cgroup-parent",
                              "cannot limit runsc below the cgroup '%s': %s",
                              fence->plan.parents[i], strerror(-r));
    if (asb_policy_wants(policy, ASB_P_CPUS) && !fence->plan.millicpus &&
        (r = pin(link->child.pid, policy->millicpus)) < 0)
        return asb_fail_errno(err, r, "cannot pin runsc to its CPUs");
    return 0;
}

bool asb_fence_saw_oom(const asb_fence *fence)
{
    const char *folder = fence->folders[ASB_CGROUP_MEMORY];
    ASB_AUTO_CLOSE int dir_fd = folder ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    const char *file = fence->plan.version == 2 ? "memory.events" : "memory.oom_control";
    char text[512];
    return dir_fd >= 0 && asb_read_text(dir_fd, file, text, sizeof text) > 0 &&
           asb_keyed_number(text, "oom_kill") > 0;
}

void asb_fence_free(asb_fence *fence)
{
    for (size_t i = 0; i < ASB_CGROUP_COUNT; i++) {
        ASB_AUTO_FREE char *folder = ASB_TAKE(fence->folders[i], NULL);
        for (int waited_ms = 0; folder && waited_ms < EMPTY_WAIT_MS; waited_ms += EMPTY_POLL_MS) {
            if (rmdir(folder) == 0 || errno != EBUSY)
                break;
            poll(NULL, 0, EMPTY_POLL_MS);
        }
    }
    asb_cgroup_plan_free(&fence->plan);
}
