/*
 * Where --storage disk keeps a sandbox's files: one folder in the caller's cache, which its keeper
 * makes, holds a lock on and removes. A folder with no lock has lost its keeper.
 */
#pragma once

#include "core/plan/link.h"
#include "core/plan/sweep.h"

/* A new name for that folder. */
int asb_storage_choose(const asb_policy *policy, char ret_path[PATH_MAX], asb_error *err);

/* Removes the folders whose keeper has gone, and counts them. `sweep` may be NULL. */
int asb_storage_sweep(const asb_sweep *sweep);

/*
 * Opens the folder that takes the writes to `target`, which is one of link->held: an overlay's
 * upper layer, or a tmpfs. All that is in it is the program's work, and hostile.
 */
int asb_link_open_written(const asb_link *link, const char *target);
