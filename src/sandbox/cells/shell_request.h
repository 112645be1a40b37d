/* The text that drives a lasting shell. shell.sh has the functions that it calls. */
#pragma once

#include "agent_sandbox/shell.h"
#include "sandbox/job.h"

/* The line that has the shell report a command's end. Sent again, it does nothing. */
#define ASB_SHELL_END_LINE "\n__asb_end\n"

/* The command that starts bash, or sh where there is none. */
extern const char asb_shell_launcher[];

/* What a new shell reads first. It takes up the state that an earlier one left in `state_path`. */
void asb_shell_word_start(const uint8_t *marker, const char *state_path, asb_buf *out);

/* shell.c: code with which another shell takes on this one's folder and exported variables. */
void asb_shell_word_inheritance(const asb_shell *shell, asb_buf *out);

/* Refuses a job that a shell cannot take. */
int asb_shell_check(const asb_job *job, asb_error *err);

/* One command, which reads the file `input_path`. */
void asb_shell_word_command(const asb_job *job, const char *workdir, const char *input_path,
                            asb_buf *out);
