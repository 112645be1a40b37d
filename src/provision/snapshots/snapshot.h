/* Snapshots, for the layers above. The public calls are in agent_sandbox/snapshot.h. */
#pragma once

#include <jansson.h>

#include "agent_sandbox/snapshot.h"

/* asb_sandbox_snapshot() that gives up once `cancel_fd` is readable. */
int asb_snapshot_take(asb_sandbox *sandbox, const char *name, unsigned flags, int cancel_fd,
                      asb_error *err);

/* Takes or replaces one whose record also has "notes", which are the caller's to read back. */
int asb_snapshot_take_noted(asb_sandbox *sandbox, const char *name, json_t *notes, asb_error *err);

/* Refuses a name that is malformed or, without ASB_SNAPSHOT_REPLACE, taken. */
int asb_snapshot_check_name(const char *name, unsigned flags, asb_error *err);

/*
 * asb_run(), and a snapshot if the program exits 0. A snapshot that fails makes the result an
 * error, and what can be refused beforehand is refused before the program runs.
 */
int asb_run_and_save(const asb_policy *policy, const asb_job *job, const char *name, unsigned flags,
                     asb_result **ret, asb_error *err);
