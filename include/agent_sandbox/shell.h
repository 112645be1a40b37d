/*
 * A shell in an open sandbox that keeps its folder, variables and functions from command to
 * command. The conventions are those of agent_sandbox.h.
 */
#ifndef AGENT_SANDBOX_SHELL_H
#define AGENT_SANDBOX_SHELL_H

#include "agent_sandbox.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Any thread may run a command; they take turns. A sandbox can hold many shells. */
typedef struct asb_shell asb_shell;

/**
 * Make a shell: bash, or sh where there is none. Nothing starts inside until its first command.
 * @param sandbox  Must stay open until the shell is freed.
 * @param cwd      The folder that it starts in, as for asb_job_set_cwd(), or NULL.
 */
ASB_PUBLIC int asb_shell_new(asb_sandbox *sandbox, const char *cwd, asb_shell **ret,
                             asb_error *err);

/** End it, with its background jobs. No command may be running. */
ASB_PUBLIC void asb_shell_free(asb_shell *shell);

/**
 * Run one command and wait for it. `command` is a job with code in "bash" or "sh". Its input bytes,
 * variables (for this command only), folder (which lasts, as `cd` does), timeout, output callback
 * and cancel descriptor apply, and any other part is refused.
 *
 * A timeout or a cancellation ends what the command started, and spares the shell and its earlier
 * background jobs. If the shell itself ends, the next command gets a new one in the same folder
 * and with the same exported variables.
 * @return 0 whatever the command did; a negative errno when it never started or was cancelled.
 */
ASB_PUBLIC int asb_shell_run(asb_shell *shell, const asb_job *command, asb_result **ret,
                             asb_error *err);

#ifdef __cplusplus
}
#endif

#endif
