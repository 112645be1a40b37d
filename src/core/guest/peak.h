/* Estimating the most memory that a command used, as a cgroup would count it, where none does. */
#pragma once

#include <sys/resource.h>

#include "core/guest/processes.h"

typedef struct {
    uint64_t bytes; /* the highest sample */
    uint64_t
        mapped_file_bytes; /* the most that one process had resident of programs and libraries */
    uint64_t file_bytes_before; /* in our tmpfs mounts, when the command started */
    uint64_t rough_bytes;       /* at the last sample */
    uint64_t due_ns;
} guest_peak;

void guest_peak_start(const guest *g, guest_peak *peak);
void guest_peak_sample(const guest *g, const guest_tree *tree, guest_peak *peak);

/* The estimate, given what wait4() said of the command's first process. */
uint64_t guest_peak_finish(const guest *g, const guest_peak *peak, const struct rusage *usage);
