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

/* The kernel's default period, and the least quota that it takes. */
enum { PERIOD_US = 100000, LEAST_QUOTA_US = 1000 };

enum { ATTEMPTS_MAX = 100, RESCUES_MAX = 3 };

static const uint64_t rescue_room_bytes = 16 * ASB_MIB;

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

/* The lock tells a sweep that the cgroup is in use. -ENOENT if a sweep has removed it already. */
static int open_and_lock(int parent_fd, const char *name)
{
    ASB_AUTO_CLOSE int fd = open_folder(parent_fd, name);
    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_SH) < 0)
        return asb_errno();
    /* A sweep holds the lock while it removes, so what is still there now will stay. */
    if (faccessat(fd, "cgroup.procs", F_OK, 0) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

/* A sweep in another PID namespace cannot see that we live, and takes a new cgroup for a stray. */
static int make_locked_folder(int parent_fd, const char *name)
{
    int fd = -ENOENT;
    for (int attempt = 0; attempt < ATTEMPTS_MAX && (fd == -ENOENT || fd == -ENODEV); attempt++) {
        if (mkdirat(parent_fd, name, 0755) < 0)
            return asb_errno();
        fd = open_and_lock(parent_fd, name);
    }
    return fd;
}

static int make_folder(launch_cgroups *cgroups, int controller)
{
    const int first = first_alike(cgroups->plan, controller);
    if (first != controller)
        return cgroups->folder_fds[first];
    const int parent_fd = open_folder(AT_FDCWD, cgroups->plan->parents[controller]);
    if (parent_fd < 0)
        return parent_fd;
    cgroups->parent_fds[controller] = parent_fd;
    return make_locked_folder(parent_fd, cgroups->name);
}

static bool host_has_swap(void)
{
    char swaps[256];
    if (asb_read_text(AT_FDCWD, "/proc/swaps", swaps, sizeof swaps) <= 0)
        return false;
    const char *heading_end = strchr(swaps, '\n');
    return heading_end && heading_end[1];
}

/* In both versions, ENOENT for the swap limit means that the kernel does not count swap. */
static int limit_memory_v1(int fd, uint64_t bytes)
{
    /* First: memsw, which is memory and swap together, may not be below it. */
    int r = asb_write_text(fd, "memory.limit_in_bytes", "%" PRIu64, bytes);
    if (r < 0)
        return r;
    r = asb_write_text(fd, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes);
    if (r == -ENOENT)
        return asb_write_text(fd, "memory.swappiness", "0");
    return r;
}

static int limit_memory_v2(int fd, uint64_t bytes)
{
    int r = asb_write_text(fd, "memory.max", "%" PRIu64, bytes);
    if (r < 0)
        return r;
    r = asb_write_text(fd, "memory.swap.max", "0");
    if (r != -ENOENT)
        return r;
    if (host_has_swap())
        return -ENOTSUP;
    return 0;
}

static int limit_cpu(int fd, const asb_cgroup_plan *plan)
{
    const uint64_t quota_us = ASB_MAX(plan->millicpus * PERIOD_US / 1000, (uint64_t)LEAST_QUOTA_US);
    if (plan->version == 2)
        return asb_write_text(fd, "cpu.max", "%" PRIu64 " %d", quota_us, PERIOD_US);
    int r = asb_write_text(fd, "cpu.cfs_quota_us", "%" PRIu64, quota_us);
    if (r == -EINVAL) /* v1 refuses a quota above its parent's, which is the stricter limit */
        return 0;
    return r;
}

static int set_limit(int fd, const asb_cgroup_plan *plan, int controller)
{
    if (controller == ASB_CGROUP_MEMORY && plan->memory_bytes > 0) {
        if (plan->version == 2)
            return limit_memory_v2(fd, plan->memory_bytes);
        return limit_memory_v1(fd, plan->memory_bytes);
    }
    if (controller == ASB_CGROUP_PIDS && plan->pids > 0)
        return asb_write_text(fd, "pids.max", "%" PRIu64, plan->pids);
    if (controller == ASB_CGROUP_CPU && plan->millicpus > 0)
        return limit_cpu(fd, plan);
    return 0;
}

static int set_up_controller(launch_cgroups *cgroups, int controller)
{
    const int folder_fd = make_folder(cgroups, controller);
    if (folder_fd < 0)
        return folder_fd;
    cgroups->folder_fds[controller] = folder_fd;
    if (cgroups->unlimited)
        return 0;
    return set_limit(folder_fd, cgroups->plan, controller);
}

int launch_cgroups_limit(launch_cgroups *cgroups, const asb_cgroup_plan *limits)
{
    const int memory_fd = cgroups->folder_fds[ASB_CGROUP_MEMORY];
    /* memsw may never be below the memory limit, so on the way up it goes first. */
    if (limits->version == 1 && limits->memory_bytes > cgroups->memory_bytes)
        asb_write_text(memory_fd, "memory.memsw.limit_in_bytes", "%" PRIu64, limits->memory_bytes);
    cgroups->memory_bytes = limits->memory_bytes;
    for (int i = 0; i < ASB_CGROUP_COUNT; i++) {
        if (!limits->parents[i])
            continue;
        int r = set_limit(cgroups->folder_fds[i], limits, i);
        if (r < 0)
            return r;
    }
    return 0;
}

int launch_cgroups_create(launch_cgroups *cgroups, const asb_cgroup_plan *plan, asb_error *err)
{
    cgroups->plan = plan;
    cgroups->memory_bytes = plan->memory_bytes;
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
        r = set_up_controller(cgroups, i);
        if (r < 0)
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

/* `command` names a command's cgroup inside the sandbox's, or is SANDBOX_ITSELF. */
#define SANDBOX_ITSELF "."

static int open_file(const launch_cgroups *cgroups, int controller, const char *command,
                     const char *name, int flags)
{
    const int fd = cgroups->folder_fds[controller];
    if (fd < 0)
        return -ENOENT;
    char path[64];
    snprintf(path, sizeof path, "%s/%s", splits(cgroups, fd) ? command : SANDBOX_ITSELF, name);
    return asb_checked(openat(fd, path, flags | O_CLOEXEC));
}

static void open_counters_v1(const launch_cgroups *cgroups, const char *command, int *fds)
{
    fds[GUEST_CG_OOM] =
        open_file(cgroups, ASB_CGROUP_MEMORY, command, "memory.oom_control", O_RDONLY);
    fds[GUEST_CG_PEAK] =
        open_file(cgroups, ASB_CGROUP_MEMORY, command, "memory.max_usage_in_bytes", O_RDONLY);
    fds[GUEST_CG_PIDS_EVENTS] =
        open_file(cgroups, ASB_CGROUP_PIDS, command, "pids.events", O_RDONLY);
    fds[GUEST_CG_CPU_NS] =
        open_file(cgroups, ASB_CGROUP_CPUACCT, command, "cpuacct.usage", O_RDONLY);
}

static void open_counters_v2(const launch_cgroups *cgroups, const char *command, int *fds)
{
    fds[GUEST_CG_OOM] = open_file(cgroups, ASB_CGROUP_MEMORY, command, "memory.events", O_RDONLY);
    fds[GUEST_CG_PEAK] = open_file(cgroups, ASB_CGROUP_MEMORY, command, "memory.peak", O_RDONLY);
    fds[GUEST_CG_PIDS_EVENTS] =
        open_file(cgroups, ASB_CGROUP_PIDS, SANDBOX_ITSELF, "pids.events", O_RDONLY);
    if (fds[GUEST_CG_FOLDER] >= 0)
        fds[GUEST_CG_CPU_STAT] = openat(fds[GUEST_CG_FOLDER], "cpu.stat", O_RDONLY | O_CLOEXEC);
}

static int make_command_folder(const launch_cgroups *cgroups, int fd, const char *command)
{
    if (cgroups->plan->version == 2 && cgroups->folder_fds[ASB_CGROUP_MEMORY] >= 0) {
        int r = asb_write_text(fd, "cgroup.subtree_control", "+memory");
        if (r < 0)
            return r;
    }
    return asb_checked(mkdirat(fd, command, 0755));
}

static int open_hierarchy(const launch_cgroups *cgroups, int controller, const char *command,
                          int *fds)
{
    const int fd = cgroups->folder_fds[controller];
    if (!asb_streq(command, SANDBOX_ITSELF) && splits(cgroups, fd)) {
        int r = make_command_folder(cgroups, fd, command);
        if (r < 0)
            return r;
    }
    /* On v1, `tasks` moves one thread, and so takes no lock that makes the whole host wait. */
    const char *join_file = "tasks";
    if (cgroups->plan->version == 2) {
        join_file = "cgroup.procs";
        fds[GUEST_CG_FOLDER] = open_folder(fd, command);
        if (fds[GUEST_CG_FOLDER] < 0)
            return fds[GUEST_CG_FOLDER];
    }
    fds[GUEST_CG_JOIN + controller] = open_file(cgroups, controller, command, join_file, O_WRONLY);
    return fds[GUEST_CG_JOIN + controller];
}

/*
 * Files in a tmpfs outlive the command that filled the memory with them, and would have every later
 * one killed, `rm` too. While they do, a new command gets a little room above the limit.
 */
static uint64_t limit_for_new_command(int fd, const asb_cgroup_plan *plan)
{
    const bool v2 = plan->version == 2;
    const uint64_t limit = plan->memory_bytes;
    const uint64_t room = ASB_MIN(rescue_room_bytes, limit / 8);
    char text[4096];
    if (asb_read_text(fd, v2 ? "memory.current" : "memory.usage_in_bytes", text, sizeof text) <= 0)
        return limit;
    const uint64_t used = asb_keyed_number(text, "");
    if (used + room <= limit)
        return limit;

    if (asb_read_text(fd, "memory.stat", text, sizeof text) <= 0)
        return limit;
    const uint64_t files = asb_keyed_number(text, v2 ? "shmem" : "total_shmem");
    const uint64_t cache = asb_keyed_number(text, v2 ? "file" : "total_cache");
    const uint64_t reclaimable = cache - ASB_MIN(cache, files);
    const uint64_t held = used - ASB_MIN(used, reclaimable);
    if (files < limit / 4 || held + room <= limit)
        return limit;
    return ASB_MIN(held + room, limit + RESCUES_MAX * room);
}

/* A failure leaves the limit that was in force, and the next command tries again. */
static void adjust_memory_limit(launch_cgroups *cgroups)
{
    const int fd = cgroups->folder_fds[ASB_CGROUP_MEMORY];
    if (fd < 0 || cgroups->plan->memory_bytes == 0)
        return;
    const uint64_t bytes = limit_for_new_command(fd, cgroups->plan);
    if (bytes == cgroups->memory_bytes)
        return;
    /* memsw may never be below the memory limit, so on the way up it goes first. */
    if (cgroups->plan->version == 1 && bytes > cgroups->memory_bytes)
        asb_write_text(fd, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes);
    int r;
    if (cgroups->plan->version == 2)
        r = limit_memory_v2(fd, bytes);
    else
        r = limit_memory_v1(fd, bytes);
    if (r == 0)
        cgroups->memory_bytes = bytes;
}

int launch_cgroups_open(launch_cgroups *cgroups, uint32_t id, guest_cgroup *ret, asb_error *err)
{
    char command[16] = SANDBOX_ITSELF;
    if (id > 0) {
        snprintf(command, sizeof command, "%" PRIu32, id);
        adjust_memory_limit(cgroups);
    }
    for (int i = 0; i < ASB_CGROUP_COUNT; i++) {
        if (cgroups->parent_fds[i] < 0)
            continue;
        int r = open_hierarchy(cgroups, i, command, ret->fds);
        if (r < 0)
            return asb_fail_errno(err, r, "cannot open a cgroup in '%s'",
                                  cgroups->plan->parents[i]);
    }
    if (cgroups->plan->version == 2)
        open_counters_v2(cgroups, command, ret->fds);
    else
        open_counters_v1(cgroups, command, ret->fds);
    /* Without this counter, a kill for memory would be reported as any other SIGKILL. */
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
