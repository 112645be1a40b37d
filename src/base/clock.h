/* Monotonic time and deadlines. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define ASB_MS ((uint64_t)1000000)
#define ASB_SECOND (1000 * ASB_MS)
#define ASB_NEVER UINT64_MAX

static inline uint64_t asb_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * ASB_SECOND + (uint64_t)now.tv_nsec;
}

/* Since 1970. It may jump, so it serves only to compare with the times of files. */
static inline uint64_t asb_calendar_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * ASB_SECOND + (uint64_t)now.tv_nsec;
}

/* The deadline for a poll()-style timeout, where a negative one means never. */
static inline uint64_t asb_deadline_ns(int64_t timeout_ms)
{
    return timeout_ms < 0 ? ASB_NEVER : asb_now_ns() + (uint64_t)timeout_ms * ASB_MS;
}

/* The poll() timeout that ends at, and not before, a deadline. */
static inline int asb_timeout_ms(uint64_t deadline_ns)
{
    if (deadline_ns == ASB_NEVER)
        return -1;
    uint64_t now = asb_now_ns();
    uint64_t left = deadline_ns > now ? (deadline_ns - now + ASB_MS - 1) / ASB_MS : 0;
    return left > INT_MAX ? INT_MAX : (int)left;
}
