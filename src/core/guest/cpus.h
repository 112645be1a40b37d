/* Pinning commands to as many CPUs as they may use, so that thread pools size themselves to fit. */
#pragma once

#include "core/guest/guest.h"

void guest_cpus_init(guest *g);

/* In a new process. Where no CPUs are chosen yet, it starts from the one that it was put on. */
int guest_cpus_pin(const guest_cpus *cpus, uint32_t count);

/* The same for a process that is waiting to start. */
int guest_cpus_pin_process(const guest_cpus *cpus, uint32_t count, pid_t pid);

/*
 * Moves the sandbox from a CPU that it has to share to an idle one. `cpu_ns` is its use so far, and
 * `leader` a process that is pinned.
 */
void guest_cpus_rebalance(guest *g, pid_t leader, uint64_t cpu_ns);

/* Moves the guest onto the CPUs that `pid` is pinned to, or with 0 back onto all of its own. */
void guest_cpus_follow(guest *g, pid_t pid);

bool guest_cpus_are_pinned(const guest *g);

/* In a slot: the CPUs that the host has assigned to the next job, or else all that are allowed. */
void guest_cpus_of_next_job(const guest *g, cpu_set_t *ret);
