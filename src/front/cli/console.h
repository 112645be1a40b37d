/* The caller's streams, for a command that runs one program. */
#pragma once

#include "sandbox/job.h"
#include "sandbox/result.h"

enum { ASB_EXIT_NOT_THE_PROGRAM = 125 };

typedef struct {
    bool json, quiet, no_last_line;
    uint64_t limit_bytes; /* of a job whose streams are capped */

    /* What has gone to them. */
    bool one_screen; /* both go to one place, so they share a line */
    bool mid_line, wrote_stderr;
    int failure;
} asb_console;

/* Sends the job's output there, unless the result is to be JSON, and lets Ctrl-C cancel it. */
int asb_console_attach(asb_console *screen, asb_job *job, asb_error *err);

/*
 * Reports the result, which it takes, or for r < 0 the failure. Returns the exit code, or dies of
 * the signal that was caught. `policy` and `*outcome` may be NULL.
 */
int asb_console_conclude(asb_console *screen, const asb_policy *policy, asb_result **outcome, int r,
                         asb_error *err);
