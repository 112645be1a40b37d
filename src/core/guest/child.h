/* What a new process does between fork and exec. */
#pragma once

#include "core/guest/guest.h"

/* All that the child needs. Its descriptors are the guest's, and stay open until it is started. */
struct guest_child {
    const asb_setup *setup;
    const asb_exec *exec;
    char **env;
    int stdio_fds[3];
    int report_fd; /* takes a guest_child_report if the program cannot be started */
    const guest_cgroup *cgroup;
    const guest_cpus *cpus;
    int tag_resource;
    uint64_t tag;
    const char *scratch; /* or NULL */
    uint64_t keep_caps;  /* as in guest_host */
};

typedef struct {
    uint32_t step; /* asb_start_step */
    int error;
} guest_child_report;

/* Forks, confines and executes. Returns the pid. */
int guest_child_spawn(const guest_child *child);

/*
 * In the new process: applies everything, the filter last, and closes every descriptor above 2 but
 * report_fd. Makes only system calls. On failure it reports and exits.
 */
void guest_child_confine(const guest_child *child, bool already_in_cgroup);
