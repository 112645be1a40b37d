/* A request to remove what sandboxes have left behind. */
#pragma once

#include "agent_sandbox.h"

typedef struct {
    const char *session;    /* NULL: strays of any session whose owner has gone */
    asb_notice_fn *removed; /* told what was removed, such as "container 1a2b3c" */
    void *userdata;
} asb_sweep;

/* A sweep's way through the entries of one folder. */
typedef struct {
    const asb_sweep *sweep; /* or NULL */
    const char *parent;
    int count;
} asb_sweeping;

/* Counts an entry that has been removed, and tells of it as "KIND PARENT/NAME". */
void asb_sweeping_note(asb_sweeping *state, const char *kind, const char *name);

/* Removes and notes the folder `name`, which is open as `fd`, unless its owner holds a lock. */
void asb_sweeping_remove_unlocked(asb_sweeping *state, int parent_fd, const char *name, int fd);
