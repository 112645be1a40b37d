/* How many jobs can run at once without waiting for a CPU. */
#pragma once

#include <stdint.h>

/* The CPUs in this process's affinity mask, or its container's quota if that is less. */
uint64_t asb_usable_cpus(void);
