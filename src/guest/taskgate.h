/* Refuses new threads at the process limit, where no cgroup and no RLIMIT_NPROC can. */
#pragma once

#include "guest/guest.h"

/* Until this is called there is no gate, and the other calls do nothing. */
int guest_taskgate_open(void);

/* In a new process: from now on it and its descendants ask before they start a thread. */
void guest_taskgate_enter(void);

/* Readable when there is work for guest_taskgate_serve(), or -1. */
int guest_taskgate_fd(void);

/* Answers one that is asking. Returns whether it was refused. */
bool guest_taskgate_serve(const guest *g);
