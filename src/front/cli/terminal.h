/* The caller's terminal under `run --tty`. */
#pragma once

#include "sandbox/job.h"

/* Gives the job a terminal of the caller's size, which follows it. `raw` passes every key on. */
int asb_terminal_attach(asb_job *job, bool raw, asb_error *err);

/* Puts the terminal back as it was. Harmless when it was never changed. */
void asb_terminal_restore(void);
