/* Sums the host's /proc over a sandbox's processes. */
#include "front/serve/e2b/usage.h"

#include <fcntl.h>
#include <sys/statfs.h>

#include "base/io.h"
#include "core/plan/storage.h"
#include "sandbox/freeze.h"

/* In /proc/PID/stat: utime, stime, cutime and cstime, counted from the field after the name. */
enum { FIRST_TIME_FIELD = 12, TIME_FIELDS = 4 };

static uint64_t cpu_ticks(const char *stat)
{
    const char *field = strrchr(stat, ')');
    uint64_t ticks = 0;
    for (int i = 1; field && i < FIRST_TIME_FIELD + TIME_FIELDS; i++) {
        field = strchr(field + 1, ' ');
        if (field && i >= FIRST_TIME_FIELD)
            ticks += strtoull(field, NULL, 10);
    }
    return ticks;
}

static void add_process(void *userdata, int process_fd)
{
    asb_usage_now *usage = userdata;
    char text[2048];
    if (asb_read_text(process_fd, "stat", text, sizeof text) > 0)
        usage->cpu_ms += cpu_ticks(text) * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    if (asb_read_text(process_fd, "smaps_rollup", text, sizeof text) > 0) {
        usage->memory_bytes += asb_keyed_number(text, "Pss:") * 1024;
        usage->mapped_file_bytes += asb_keyed_number(text, "Pss_File:") * 1024;
    }
}

int asb_sandbox_usage(asb_sandbox *sandbox, asb_usage_now *ret, asb_error *err)
{
    asb_usage_now usage = { 0 };
    int r = asb_sandbox_each_process(sandbox, add_process, &usage);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot list the sandbox's processes");

    struct statfs storage;
    ASB_AUTO_CLOSE int fd =
        asb_link_open_written(asb_sandbox_link(sandbox), asb_sandbox_workdir(sandbox));
    if (fd >= 0 && !asb_policy_stores_on_disk(asb_sandbox_policy(sandbox)) &&
        fstatfs(fd, &storage) == 0)
        usage.stored_bytes = (storage.f_blocks - storage.f_bfree) * (uint64_t)storage.f_bsize;
    *ret = usage;
    return 0;
}
