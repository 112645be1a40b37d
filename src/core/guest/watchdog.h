/* The limits that the guest enforces by looking, where the kernel has nothing to hold them. */
#pragma once

#include "core/guest/gate.h"
#include "core/guest/meter.h"

#define GUEST_WATCHDOG_PERIOD_NS (10 * ASB_MS)

enum { GUEST_BYTES_A_NS_MAX = 16 }; /* nothing writes faster, so a recent look may still hold */

bool guest_watchdog_is_on(const guest *g);

/* Kills what is over a limit. Returns when to look again. */
uint64_t guest_watchdog_look(guest *g, uint64_t now);

/* Keeps a measurement of the workspace, begun at `seen_ns`, for the gate to go by. */
void guest_watchdog_note_disk(guest *g, const guest_disk_use *use, uint64_t seen_ns);

/* Kills what has taken the workspace to `bytes`, if that is too much, and says whether it did. */
bool guest_watchdog_enforce_disk(guest *g, uint64_t bytes);

/* For guest_gate_serve(). */
int guest_watchdog_admit(guest *g, guest_gate_call call);
