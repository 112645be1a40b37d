/* The caller's terminal while a program is on one. */
#pragma once

#include "core/policy/policy.h"
#include "sandbox/job.h"

/* Gives the job a terminal of the caller's kind and size. `raw` passes every key on. */
int asb_terminal_attach(asb_job *job, const asb_policy *policy, bool raw, asb_error *err);

/* Puts the terminal back as it was. Harmless when it was never changed. */
void asb_terminal_restore(void);
