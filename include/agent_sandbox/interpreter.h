/*
 * A Python interpreter in an open sandbox that keeps its variables from cell to cell, as a
 * notebook does. The conventions are those of agent_sandbox.h.
 */
#ifndef AGENT_SANDBOX_INTERPRETER_H
#define AGENT_SANDBOX_INTERPRETER_H

#include "agent_sandbox.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Any thread may run a cell; they take turns. A sandbox can hold many interpreters. */
typedef struct asb_interpreter asb_interpreter;

/**
 * Make an interpreter. Nothing starts inside until its first cell.
 * @param sandbox  Must stay open until the interpreter is freed.
 * @param cwd      The folder that it starts in, as for asb_job_set_cwd(), or NULL.
 */
ASB_PUBLIC int asb_interpreter_new(asb_sandbox *sandbox, const char *cwd, asb_interpreter **ret,
                                   asb_error *err);

/** End it, with all that its cells started. No cell may be running. */
ASB_PUBLIC void asb_interpreter_free(asb_interpreter *interpreter);

/**
 * Run one cell and wait for it. `cell` is a job with Python code; its variables (for this cell
 * only), timeout, output callback and cancel descriptor apply, and any other part is refused.
 *
 * A timeout or a cancellation interrupts the cell as Ctrl-C would. If it has not stopped after
 * the policy's grace, the interpreter is killed, and the next cell starts a new one.
 *
 * @param ret_json  One JSON object, to be released with free():
 *   status      "ok", "exception", "timed_out", "cancelled", "out_of_memory" or "crashed"
 *   count       the cell's number, from 1
 *   stdout, stderr, output_truncated, timed_out, out_of_memory, duration_s, limits_hit, hints
 *               as in a result
 *   outputs     what it displayed, in order. Each has "text", "main" (true for the value of the
 *               last expression) and any of "html", "markdown", "latex", "svg", "png" and "jpeg".
 *               The last two are base64. All of it comes from the sandbox: trust none of it.
 *   error       null for "ok", else {"name", "message", "traceback"}
 *   state_lost  true when the variables of earlier cells are gone
 * @return 0 whatever the cell did; a negative errno when it never started or the sandbox ended.
 */
ASB_PUBLIC int asb_interpreter_run(asb_interpreter *interpreter, const asb_job *cell,
                                   char **ret_json, asb_error *err);

#ifdef __cplusplus
}
#endif

#endif
