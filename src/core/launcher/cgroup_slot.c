/* What a slot's cgroups need beyond a fresh sandbox's: a peak to reset, and each job's limits. */
#include <fcntl.h>

#include "base/io.h"
#include "core/launcher/launch.h"
#include "core/wire/slot.h"

void launch_cgroups_open_for_slot(const launch_cgroups *cgroups, guest_cgroup *files)
{
    const bool v2 = cgroups->plan->version == 2;
    const int fd = cgroups->folder_fds[ASB_CGROUP_MEMORY];
    const char *peak = v2 ? "memory.peak" : "memory.max_usage_in_bytes";
    const char *usage = v2 ? "memory.current" : "memory.usage_in_bytes";
    files->fds[GUEST_CG_USAGE] = openat(fd, usage, O_RDONLY | O_CLOEXEC);
    const int peak_fd = openat(fd, peak, O_RDWR | O_CLOEXEC);
    if (peak_fd >= 0) {
        asb_closep(&files->fds[GUEST_CG_PEAK]);
        files->fds[GUEST_CG_PEAK] = peak_fd;
    }
}

/* What the template holds. Page cache is left out, as a job could push it out and take its place.
 */
static int measure_template(const launch_cgroups *cgroups, uint64_t *ret_bytes)
{
    const bool v2 = cgroups->plan->version == 2;
    const int fd = cgroups->folder_fds[ASB_CGROUP_MEMORY];
    char text[4096];
    int r = asb_read_text(fd, v2 ? "memory.current" : "memory.usage_in_bytes", text, sizeof text);
    if (r < 0)
        return r;
    const uint64_t charged = asb_keyed_number(text, "");
    r = asb_read_text(fd, "memory.stat", text, sizeof text);
    if (r < 0)
        return r;
    const uint64_t cache = asb_keyed_number(text, v2 ? "file" : "cache");
    *ret_bytes = charged - ASB_MIN(charged, cache);
    return 0;
}

/* The numbers come from inside, so they can only lower the plan's. */
static uint64_t at_most(uint64_t asked, uint64_t planned)
{
    return asked > 0 && asked < planned ? asked : planned;
}

int launch_cgroups_bind(launch_cgroups *cgroups, uint64_t memory_bytes, uint64_t pids)
{
    asb_cgroup_plan limits = *cgroups->plan;
    /* The first call comes before the first job. */
    const bool first = !ASB_TAKE(cgroups->bound, true);
    if (first && limits.parents[ASB_CGROUP_MEMORY]) {
        int r = measure_template(cgroups, &cgroups->template_bytes);
        if (r < 0)
            return r;
    }
    if (limits.memory_bytes > 0)
        limits.memory_bytes = at_most(memory_bytes, limits.memory_bytes) + cgroups->template_bytes;
    limits.pids = at_most(pids + ASB_SLOT_CGROUP_TASKS, limits.pids);
    return launch_cgroups_limit(cgroups, &limits);
}
