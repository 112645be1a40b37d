/* Sparing the watchdog its looks while no process of the sandbox runs. */
#pragma once

#include "core/guest/meter.h"

/* After a look, which found `usage` and left `room` bytes under the nearest limit. */
void guest_doze_consider(const guest *g, const guest_usage *usage, uint64_t room, uint64_t now);

typedef enum {
    GUEST_AWAKE,  /* look when it is due */
    GUEST_DOZING, /* no process has run since the last look: ask again by *ret_wake_ns */
    GUEST_ROUSED, /* look now */
} guest_doze_state;

guest_doze_state guest_doze_check(const guest *g, uint64_t now, uint64_t *ret_wake_ns);
