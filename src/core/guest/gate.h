/* Holds the calls by which a program could outrun a polled limit, until the guest has looked. */
#pragma once

#include "core/guest/guest.h"

typedef enum { GUEST_GATE_THREAD, GUEST_GATE_FILE } guest_gate_call;

/* Until this is called there is no gate, and the other calls do nothing. */
int guest_gate_open(void);

/* In a new process: from now on it and its descendants ask, for each limit that is polled. */
void guest_gate_enter(const asb_setup *setup);

/* Readable when there is work for guest_gate_serve(), or -1. */
int guest_gate_fd(void);

/* Answers one that is asking. `admit` returns 0, or the negative errno that the call is to give. */
void guest_gate_serve(guest *g, int (*admit)(guest *g, guest_gate_call call));
