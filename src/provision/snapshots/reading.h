/* One reading of what an open sandbox has written: one at a time, and with the sandbox frozen. */
#pragma once

#include "provision/snapshots/entry.h"
#include "sandbox/freeze.h"

typedef struct {
    asb_sandbox *sandbox;
    const asb_policy *policy;
    asb_frozen *frozen;
    int cancel_fd; /* or -1 */

    /* A program that has thawed itself could move one file ahead of a walk again and again. */
    uint64_t budget_bytes;

    char path[PATH_MAX]; /* where the walk is, as the program names it */
    unsigned depth;
} asb_reading;

#define ASB_AUTO_READING ASB_AUTO(asb_reading_end)

/* Refuses a back end whose files cannot be reached. `what` is as in "cannot take a snapshot". */
int asb_reading_check_backend(const asb_backend *backend, const char *what, asb_error *err);

/* `reading` starts zeroed, and must be ended after a failure too. */
int asb_reading_begin(asb_reading *reading, asb_sandbox *sandbox, const char *what, int cancel_fd,
                      asb_error *err);
void asb_reading_end(asb_reading *reading);

/* Starts a walk at the layer that takes the writes to `target`, one of link->held. */
int asb_reading_open(asb_reading *reading, const char *target, asb_tree_entry *ret);

/* A step down, and back. After a failure the path stays, for the message. */
int asb_reading_enter(asb_reading *reading, const char *name);
void asb_reading_leave(asb_reading *reading);

/* Whether the walk is at something that the launcher made, or that a mount hides. */
bool asb_reading_at_mount(const asb_reading *reading);

/* Words the outcome of a walk. One that succeeded fails here if the sandbox ended meanwhile. */
int asb_reading_conclude(const asb_reading *reading, int code, asb_error *err);
