/*
 * Laps: the stretches of one long command, a shell, that the host counts as commands of their own.
 * Each has its own record and CPU time, and can be stopped without what earlier laps left running.
 */
#pragma once

#include "core/guest/channel.h"

enum { GUEST_ELDERS_MAX = 256 };

typedef struct {
    bool used;                      /* the host has ended a lap of this command */
    uint64_t cpu_before_ns;         /* what earlier laps used */
    pid_t elders[GUEST_ELDERS_MAX]; /* what they left running */
    size_t elder_count;
} guest_laps;

/* Acts on ASB_F_LAP for a running command. */
void guest_lap_control(guest *g, guest_channel *channel, asb_frame *frame);
