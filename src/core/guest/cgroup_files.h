/* The open files through which the guest puts a command in its cgroups and reads their counters. */
#pragma once

#include "base/util.h"

typedef enum {
    GUEST_CG_JOIN, /* and the next three: writing 0 moves the writer in; one for each hierarchy */
    GUEST_CG_FOLDER = GUEST_CG_JOIN + 4, /* v2: for CLONE_INTO_CGROUP */
    GUEST_CG_OOM,                        /* has a line "oom_kill N" */
    GUEST_CG_PEAK,
    GUEST_CG_USAGE, /* for a slot */
    GUEST_CG_PIDS_EVENTS,
    GUEST_CG_CPU_NS,   /* v1 */
    GUEST_CG_CPU_STAT, /* v2 */
    GUEST_CG_COUNT,
} guest_cgroup_file;

typedef struct {
    int fds[GUEST_CG_COUNT]; /* -1 for each that is not there */
} guest_cgroup;

static inline void guest_cgroup_init(guest_cgroup *cgroup)
{
    for (int i = 0; i < GUEST_CG_COUNT; i++)
        cgroup->fds[i] = -1;
}

static inline void guest_cgroup_close(guest_cgroup *cgroup)
{
    for (int i = 0; i < GUEST_CG_COUNT; i++)
        asb_closep(&cgroup->fds[i]);
}
