/* How long a deadline waits for a caller that is slow to read. Host and guest must agree on it. */
#pragma once

#include "base/clock.h"
#include "base/util.h"

/* A caller that takes nothing for this long has stopped. Only the lifetime bounds that wait. */
#define ASB_READER_STOPPED_NS (10 * ASB_SECOND)

/* The most that all shorter waits together add to a command's deadline. */
static inline uint64_t asb_slow_reader_allowance_ns(uint64_t timeout_ms)
{
    return ASB_MAX(10 * timeout_ms * ASB_MS, 20 * ASB_SECOND);
}
