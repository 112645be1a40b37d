/* How many jobs can run at once without waiting for a CPU. */
#include "runner/cpus.h"

#include <fcntl.h>

#include "base/affinity.h"
#include "base/io.h"

/* A container's quota is in its cgroup, whatever its affinity says. Returns 0 for none. */
static uint64_t quota_cpus(void)
{
    char quota[64], period[64];
    const char *period_text = period;
    if (asb_read_text(AT_FDCWD, "/sys/fs/cgroup/cpu.max", quota, sizeof quota) > 0)
        period_text = strchrnul(quota, ' ');
    else if (asb_read_text(AT_FDCWD, "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota, 64) <= 0 ||
             asb_read_text(AT_FDCWD, "/sys/fs/cgroup/cpu/cpu.cfs_period_us", period, 64) <= 0)
        return 0;
    long long quota_us = strtoll(quota, NULL, 10), period_us = strtoll(period_text, NULL, 10);
    return quota_us > 0 && period_us > 0 ? (uint64_t)((quota_us + period_us - 1) / period_us) : 0;
}

uint64_t asb_usable_cpus(void)
{
    uint64_t cpus = asb_allowed_cpus(), quota = quota_cpus();
    return quota > 0 ? ASB_MIN(cpus, quota) : cpus;
}
