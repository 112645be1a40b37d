/* Keeping the time for which a command waits for its caller off the command's deadline. */
#pragma once

#include "core/guest/channel.h"

typedef struct {
    uint64_t since_ns;     /* when this stall began, or 0 while output flows */
    uint64_t settled_ns;   /* up to when it has been accounted for */
    uint64_t cpu_ns;       /* the CPU time that has been accounted for */
    uint64_t allowance_ns; /* what is left of asb_slow_reader_allowance_ns() */
} guest_stall;

/* Notes whether the channel is stalled. Returns when to call guest_stall_settle(), or ASB_NEVER. */
uint64_t guest_stall_watch(const guest *g, const guest_channel *channel, guest_stall *stall,
                           uint64_t now);

/* Returns the time to give back to the command, which has used `cpu_ns` so far. */
uint64_t guest_stall_settle(const guest *g, const guest_channel *channel, guest_stall *stall,
                            uint64_t now, uint64_t cpu_ns);
