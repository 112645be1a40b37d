/* Making, opening and removing a sandbox's cgroups, beneath the folders that the plan names. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "core/launcher/launch.h"

enum { PERIOD_US = 100000 };

static int open_folder(int dir_fd, const char *name)
{
    return asb_checked(openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/* The first controller that lives in the same hierarchy as this one. On v2 they all do. */
static int first_alike(const asb_cgroup_plan *plan, int controller)
{
    int first = 0;
    while (!plan->parents[first] || !asb_streq(plan->parents[first], plan->parents[controller]))
        first++;
    return first;
}

static int make_folder(launch_cgroups *cgroups, int controller)
{
    int first = first_alike(cgroups->plan, controller);
    if (first != controller)
        return cgroups->folder_fds[controller] = cgroups->folder_fds[first];
    ASB_AUTO_CLOSE int parent_fd = open_folder(AT_FDCWD, cgroups->plan->parents[controller]);
    if (parent_fd < 0 || mkdirat(parent_fd, cgroups->name, 0755) < 0)
        return parent_fd < 0 ? parent_fd : asb_errno();
    cgroups->folder_fds[controller] = open_folder(parent_fd, cgroups->name);
    flock(cgroups->folder_fds[controller], LOCK_SH); /* tells a sweep that it is still in use */
    cgroups->parent_fds[controller] = ASB_TAKE(parent_fd, -1);
    return cgroups->folder_fds[controller];
}

static bool host_has_swap(void)
{
    char swaps[256];
    const char *second_line = asb_read_text(AT_FDCWD, "/proc/swaps", swaps, sizeof swaps) > 0
                                  ? strchr(swaps, '\n')
                                  : NULL;
    return second_line && second_line[1];
}

static int limit_memory(int fd, const asb_cgroup_plan *plan)
{
    bool v2 = plan->version == 2;
    int r = asb_write_text(fd, v2 ? "memory.max" : "memory.limit_in_bytes", "%" PRIu64,
                           plan->memory_bytes);
    if (r < 0)
        return r;
    r = v2 ? asb_write_text(fd, "memory.swap.max", "0")
           : asb_write_text(fd, "memory.memsw.limit_in_bytes", "%" PRIu64, plan->memory_bytes);
    if (r != -ENOENT)
        return r;
    /* The kernel does not count swap. */
    return !v2 ? asb_write_text(fd, "memory.swappiness", "0") : host_has_swap() ? -ENOTSUP : 0;
}

static int set_limit(int fd, const asb_cgroup_plan *plan, int controller)
{
    uint64_t quota_us = ASB_MAX(plan->millicpus * PERIOD_US / 1000, (uint64_t)1000);
    if (controller == ASB_CGROUP_MEMORY && plan->memory_bytes > 0)
        return limit_memory(fd, plan);
    if (controller == ASB_CGROUP_PIDS && plan->pids > 0)
        return asb_write_text(fd, "pids.max", "%" PRIu64, plan->pids);
    if (controller != ASB_CGROUP_CPU || plan->millicpus == 0)
        return 0;
    if (plan->version == 2)
        return asb_write_text(fd, "cpu.max", "%" PRIu64 " %d", quota_us, PERIOD_US);
    /* v1 refuses a quota above its parent's, which then is the stricter limit anyway. */
    int r = asb_write_text(fd, "cpu.cfs_quota_us", "%" PRIu64, quota_us);
    return r == -EINVAL ? 0 : r;
}

int launch_cgroups_create(launch_cgroups *cgroups, const asb_cgroup_plan *plan, asb_error *err)
{
    cgroups->plan = plan;
    for (int i = 0; i < ASB_CGROUP_COUNT; i++)
        cgroups->parent_fds[i] = cgroups->folder_fds[i] = -1;
    char unique[9];
    int r = asb_random_hex(unique, sizeof unique);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot name a cgroup");
    snprintf(cgroups->name, sizeof cgroups->name, ASB_CGROUP_PREFIX "%d-%s", getpid(), unique);
    for (int i = 0; i < ASB_CGROUP_COUNT; i++) {
        if (!plan->parents[i])
            continue;
        r = make_folder(cgroups, i);
        if (r < 0 || (r = set_limit(r, plan, i)) < 0)
            return asb_refuse(err, r, "see `agent-sandbox doctor`, or pass another --cgroup-parent",
                              "cannot set up a cgroup in '%s': %s", plan->parents[i], strerror(-r));
    }
    return 0;
}

/* A command has cgroups of its own where they tell its memory and its CPU time from the others'. */
static bool splits(const launch_cgroups *cgroups, int fd)
{
    return cgroups->plan->version == 2 || fd == cgroups->folder_fds[ASB_CGROUP_MEMORY] ||
           fd == cgroups->folder_fds[ASB_CGROUP_CPUACCT];
}

static int open_file(const launch_cgroups *cgroups, int fd, const char *command, const char *name,
                     int flags)
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", splits(cgroups, fd) ? command : ".", name);
    return fd < 0 ? -ENOENT : asb_checked(openat(fd, path, flags | O_CLOEXEC));
}

static void open_counters(const launch_cgroups *cgroups, const char *command, int *fds)
{
    bool v2 = cgroups->plan->version == 2;
    int memory_fd = cgroups->folder_fds[ASB_CGROUP_MEMORY];
    fds[GUEST_CG_OOM] = open_file(cgroups, memory_fd, command,
                                  v2 ? "memory.events" : "memory.oom_control", O_RDONLY);
    fds[GUEST_CG_PEAK] = open_file(cgroups, memory_fd, command,
                                   v2 ? "memory.peak" : "memory.max_usage_in_bytes", O_RDONLY);
    fds[GUEST_CG_PIDS_EVENTS] = open_file(cgroups, cgroups->folder_fds[ASB_CGROUP_PIDS],
                                          v2 ? "." : command, "pids.events", O_RDONLY);
    fds[GUEST_CG_CPU_NS] = open_file(cgroups, cgroups->folder_fds[ASB_CGROUP_CPUACCT], command,
                                     "cpuacct.usage", O_RDONLY);
    if (fds[GUEST_CG_FOLDER] >= 0)
        fds[GUEST_CG_CPU_STAT] = openat(fds[GUEST_CG_FOLDER], "cpu.stat", O_RDONLY | O_CLOEXEC);
}

static int open_hierarchy(const launch_cgroups *cgroups, int controller, const char *command,
                          int *fds)
{
    int fd = cgroups->folder_fds[controller], r = 0;
    bool v2 = cgroups->plan->version == 2, nested = !asb_streq(command, ".") && splits(cgroups, fd);
    if (nested && v2 && cgroups->folder_fds[ASB_CGROUP_MEMORY] >= 0)
        r = asb_write_text(fd, "cgroup.subtree_control", "+memory");
    if (r == 0 && nested)
        r = asb_checked(mkdirat(fd, command, 0755));
    if (r == 0 && v2)
        r = fds[GUEST_CG_FOLDER] = open_folder(fd, command);
    /* On v1, `tasks` moves one thread, and so takes no lock that makes the whole host wait. */
    if (r >= 0)
        r = fds[GUEST_CG_JOIN + controller] =
            open_file(cgroups, fd, command, v2 ? "cgroup.procs" : "tasks", O_WRONLY);
    return r;
}

int launch_cgroups_open(launch_cgroups *cgroups, uint32_t id, guest_cgroup *ret, asb_error *err)
{
    char command[16] = ".";
    if (id > 0)
        snprintf(command, sizeof command, "%" PRIu32, id);
    for (int i = 0; i < ASB_CGROUP_COUNT; i++) {
        int r = cgroups->parent_fds[i] < 0 ? 0 : open_hierarchy(cgroups, i, command, ret->fds);
        if (r < 0)
            return asb_fail_errno(err, r, "cannot open a cgroup in '%s'",
                                  cgroups->plan->parents[i]);
    }
    open_counters(cgroups, command, ret->fds);
    if (cgroups->folder_fds[ASB_CGROUP_MEMORY] >= 0 && ret->fds[GUEST_CG_OOM] < 0)
        return asb_fail_errno(err, ret->fds[GUEST_CG_OOM],
                              "cannot read the cgroup's memory events");
    return 0;
}

static bool remove_folder(int dir_fd, const char *name)
{
    return unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

void launch_cgroups_release(launch_cgroups *cgroups, uint32_t id)
{
    if (cgroups->released_count < LAUNCH_RELEASED_MAX) /* otherwise it waits for the end */
        cgroups->released[cgroups->released_count++] = id;
    for (size_t at = cgroups->released_count; at-- > 0;) {
        char command[16];
        snprintf(command, sizeof command, "%" PRIu32, cgroups->released[at]);
        bool gone = true;
        for (int i = 0; i < ASB_CGROUP_COUNT; i++)
            if (cgroups->parent_fds[i] >= 0)
                gone &= remove_folder(cgroups->folder_fds[i], command);
        if (gone)
            cgroups->released[at] = cgroups->released[--cgroups->released_count];
    }
}

static int remove_child(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)userdata;
    if (type == DT_DIR)
        remove_folder(dir_fd, name);
    return 0;
}

bool launch_cgroups_remove(launch_cgroups *cgroups)
{
    bool gone = true;
    for (int i = 0; i < ASB_CGROUP_COUNT; i++) {
        if (cgroups->parent_fds[i] < 0)
            continue;
        bool removed = remove_folder(cgroups->parent_fds[i], cgroups->name);
        if (!removed && lseek(cgroups->folder_fds[i], 0, SEEK_SET) == 0) {
            asb_each_entry(cgroups->folder_fds[i], remove_child, NULL);
            removed = remove_folder(cgroups->parent_fds[i], cgroups->name);
        }
        if (removed)
            asb_closep(&cgroups->parent_fds[i]);
        gone &= removed;
    }
    return gone;
}
