/* Which of a project's files the host would run, or take orders from, or cannot lose. */
#pragma once

#include "provision/snapshots/entry.h"

/* Where a walk is, as far as that goes. A zeroed one is an ordinary folder. */
typedef struct {
    const char *reason; /* why all that is here and below is left out, or NULL */
    enum {
        ASB_IN_PROJECT,
        ASB_IN_GIT_TOP,  /* a repository of the host's: its .git, or a bare one */
        ASB_IN_GIT_DATA, /* its references, logs and index */
        ASB_IN_GIT_OBJECTS,
        ASB_IN_GIT_INFO,
        ASB_IN_GIT_MODULES,
    } place;
    bool kept; /* the host's stays as it is, and that is no difference */
} asb_guard;

/* For the mounted folder itself. */
asb_guard asb_guard_at_top(const asb_tree_entry *host);

/*
 * For `name` in a folder. `host` and `inside` are what each side has there, and `merged` says that
 * the folder inside is still the host's, and not one that has taken its place.
 */
asb_guard asb_guard_step(asb_guard folder, const char *name, const asb_tree_entry *host,
                         const asb_tree_entry *inside, bool merged);
