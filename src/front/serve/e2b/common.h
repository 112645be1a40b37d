/* What the calls into one sandbox share: its paths, its variables, and the status of a failure. */
#pragma once

#include <limits.h>

#include "front/serve/e2b/boxes.h"
#include "sandbox/job.h"

/* The absolute path inside for a client's, which may be relative, start with "~" or hold "..". */
int asb_box_resolve(const asb_box *box, const char *given, char ret_path[PATH_MAX], asb_error *err);

/* The same for a file call, whose relative paths start at the home of the user that it acts as. */
int asb_e2b_resolve(const asb_request *request, const asb_box *box, const char *given,
                    char ret_path[PATH_MAX], asb_error *err);

/* filesystem.c: adds a description of each thing in `folder`, down to `depth` levels. */
int asb_e2b_list_tree(asb_box *box, const char *folder, unsigned depth, json_t *entries,
                      asb_error *err);

/* watch.c: call it before a client's file is written to `path`. */
void asb_e2b_note_upload(asb_box *box, const char *path);

/* Ends a Connect stream with `message`, or with the news that the sandbox has ended. */
void asb_e2b_add_failure(asb_buf *out, const asb_box *box, const char *message);

/* Gives a job the sandbox's variables, then those of `env`, an object of strings or NULL. */
int asb_box_set_env(const asb_box *box, asb_job *job, json_t *env, asb_error *err);

/* Answers with the status that makes E2B's clients raise the right kind of error. */
void asb_e2b_reply_failure(asb_request *request, const asb_error *error);

/* The message of a Connect call, out of its envelope if it has one. NULL after answering. */
json_t *asb_e2b_read_message(asb_request *request);
