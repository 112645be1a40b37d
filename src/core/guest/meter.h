/* Reading what the sandbox uses: from the kernel's counters where there are any, else by looking.
 */
#pragma once

#include "core/guest/processes.h"

static inline uint64_t guest_timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * ASB_SECOND + (uint64_t)time.tv_nsec;
}

/* Opens the counters of the cgroup that a container sees as its root. */
void guest_meter_open_own(guest_cgroup *cgroup);

/* Each is 0 where the cgroup has no such counter. */
uint64_t guest_meter_oom_kills(const guest_cgroup *cgroup);
uint64_t guest_meter_refused_forks(const guest_cgroup *cgroup);
uint64_t guest_meter_peak_bytes(const guest_cgroup *cgroup);
uint64_t guest_meter_cpu_ns(const guest_cgroup *cgroup);

typedef struct {
    uint64_t processes, tasks, cpu_ns, faults, resident_bytes;
    uint64_t busy_tasks; /* at most: any thread of a process that has several may be running */
    guest_process largest;
} guest_usage;

/* Adds up the living processes of `tree` (NULL: all). */
guest_usage guest_meter_processes(const guest *g, const guest_tree *tree);

/* How long the threads of `tree`, which has used `cpu_ns`, were ready to run and had no CPU. */
uint64_t guest_meter_queued_ns(const guest *g, const guest_tree *tree, uint64_t cpu_ns);

/* What our tmpfs mounts hold. */
uint64_t guest_meter_file_bytes(const guest *g);

typedef struct {
    uint64_t private_bytes, shared_bytes;
} guest_shares;

/* Adds up `tree` (NULL: all) so that a page counts once. Slow, and wrong across a fork or exit. */
guest_shares guest_meter_shares(const guest *g, const guest_tree *tree);

/* The memory that a cgroup would charge, given the whole sandbox's usage. Exact only when over. */
typedef struct {
    uint64_t bytes;
    uint64_t buffer_bytes; /* the part of it that is in pipes and sockets */
    uint64_t file_bytes;   /* and the part that is in files */
} guest_memory_use;

guest_memory_use guest_meter_memory(const guest *g, const guest_usage *usage);

/* Keeps what earlier jobs in a slot have used from counting against the next. */
void guest_meter_forget(const guest *g);

/* ASB_HIT_WORKSPACE and ASB_HIT_TMP, for each file system that is full. */
uint32_t guest_meter_full_disks(const guest *g);

typedef struct {
    uint64_t bytes, files;
} guest_disk_use;

/* What is under the scratch folder, or else the working directory. */
guest_disk_use guest_meter_disk(const guest *g);

/* Whether a file that changed since then (CLOCK_REALTIME) has exactly the largest size allowed. */
bool guest_meter_file_at_limit(const guest *g, uint64_t since_ns);
