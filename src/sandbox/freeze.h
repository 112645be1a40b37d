/* Stopping every process of an open sandbox, and continuing them. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct asb_frozen asb_frozen;

/*
 * Returns once all are stopped. The guest runs on, so file calls, deadlines and the lifetime do
 * too, and a command that is started afterwards is not stopped. A freeze within another is
 * harmless: each continues only what it stopped.
 *
 * It is SIGSTOP, which a program can undo with a timer that sends SIGCONT. So it keeps an honest
 * program's files consistent, and no defence may rest on it.
 */
int asb_sandbox_freeze(asb_sandbox *sandbox, asb_frozen **ret, asb_error *err);

/* False once the sandbox has ended, and so may have begun to lose its files. */
bool asb_frozen_lives(const asb_frozen *frozen);

/* Continues the processes and frees `frozen`. The sandbox may have been closed. Accepts NULL. */
void asb_frozen_thaw(asb_frozen *frozen);

/* Calls `visit` with the folder in /proc of the guest, and of each process that a freeze stops. */
int asb_sandbox_each_process(asb_sandbox *sandbox, void (*visit)(void *userdata, int process_fd),
                             void *userdata);

ASB_DEFINE_AUTO(asb_frozen, asb_frozen_thaw)
#define ASB_AUTO_THAW ASB_AUTO(asb_frozen_thawp)
