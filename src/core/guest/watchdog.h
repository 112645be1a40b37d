/* The limits that the guest enforces by looking, where the kernel has nothing to hold them. */
#pragma once

#include "core/guest/gate.h"

#define GUEST_WATCHDOG_PERIOD_NS (10 * ASB_MS)

bool guest_watchdog_is_on(const guest *g);

/* Kills what is over a limit. Returns when to look again. */
uint64_t guest_watchdog_look(guest *g, uint64_t now);

/* Kills what has taken the workspace to `bytes`, if that is too much, and says whether it did. */
bool guest_watchdog_enforce_disk(guest *g, uint64_t bytes);

/* For guest_gate_serve(). */
int guest_watchdog_admit(guest *g, guest_gate_call call);
