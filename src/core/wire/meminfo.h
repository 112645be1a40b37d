/* The text that covers /proc/meminfo, which the caller plans and a slot rewrites for each limit. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

enum { ASB_MEMINFO_MAX = 768 };

/*
 * It never changes, so all of the memory shows as free. The other lines are those that free(1),
 * psutil and their kin insist on.
 */
static inline void asb_meminfo_format(uint64_t memory_bytes, char out[ASB_MEMINFO_MAX])
{
    const uint64_t kib = memory_bytes / 1024;
    snprintf(out, ASB_MEMINFO_MAX,
             "MemTotal:       %8" PRIu64 " kB\n"
             "MemFree:        %8" PRIu64 " kB\n"
             "MemAvailable:   %8" PRIu64 " kB\n"
             "Buffers:               0 kB\n"
             "Cached:                0 kB\n"
             "SwapCached:            0 kB\n"
             "Active:                0 kB\n"
             "Inactive:              0 kB\n"
             "SwapTotal:             0 kB\n"
             "SwapFree:              0 kB\n"
             "Dirty:                 0 kB\n"
             "Shmem:                 0 kB\n"
             "Slab:                  0 kB\n"
             "SReclaimable:          0 kB\n"
             "CommitLimit:    %8" PRIu64 " kB\n"
             "Committed_AS:          0 kB\n"
             "HugePages_Total:       0\n",
             kib, kib, kib, kib);
}
