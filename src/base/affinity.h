/* The CPUs that this thread may run on. */
#pragma once

#include <sched.h>
#include <stdint.h>

/* The call fails only on a host with more CPUs than a set can hold. */
static inline uint32_t asb_allowed_cpus(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (uint32_t)CPU_COUNT(&set) : CPU_SETSIZE;
}
