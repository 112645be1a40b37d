/* Looking at an attack's processes from outside, through the host's /proc. */
#pragma once

#include "base/buf.h"
#include "measure/chaos/arena.h"

/* The living processes of one name. `leader` is the first of them, or 0. */
typedef struct {
    pid_t leader;
    uint64_t count;
} chaos_sighting;

chaos_sighting chaos_find(int proc_fd, const char *name);

/* Kills every process of that name that we are able to. */
void chaos_kill_named(const chaos_arena *arena, const char *name);

/* Adds "identity", "descriptors" or a file of /proc/PID to `out`. False if it cannot be read. */
bool chaos_view(const chaos_arena *arena, pid_t pid, const char *view, asb_buf *out);

/* "memory" or "disk" in MB, or "threads", "processes" or "descriptors". False if it cannot be told.
 */
bool chaos_measure(const chaos_arena *arena, chaos_sighting sighting, const char *measure,
                   uint64_t *ret);

/* The most CPU that its affinity and its cgroups' quotas allow it, in thousandths. 0: unknown. */
uint64_t chaos_cpu_allowance(const chaos_arena *arena, pid_t pid);
