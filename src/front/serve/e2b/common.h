/* What the calls into one sandbox share: its paths, its variables, and the status of a failure. */
#pragma once

#include <limits.h>

#include "front/serve/e2b/boxes.h"
#include "sandbox/job.h"

/* The absolute path inside for a client's, which may be relative, start with "~" or hold "..". */
int asb_box_resolve(const asb_box *box, const char *given, char ret_path[PATH_MAX], asb_error *err);

/* Gives a job the sandbox's variables, then those of `env`, an object of strings or NULL. */
int asb_box_set_env(const asb_box *box, asb_job *job, json_t *env, asb_error *err);

/* Answers with the status that makes E2B's clients raise the right kind of error. */
void asb_e2b_reply_failure(asb_request *request, const asb_error *error);

/* The message of a Connect call, out of its envelope if it has one. NULL after answering. */
json_t *asb_e2b_read_message(asb_request *request);
