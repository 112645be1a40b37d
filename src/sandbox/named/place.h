/*
 * Where named sandboxes are found: $XDG_CACHE_HOME/agent-sandbox/boxes/NAME/socket. The holder
 * keeps a lock on the folder NAME, so a folder with no lock has lost its holder.
 */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/strv.h"
#include "core/plan/sweep.h"

enum { ASB_BOX_NAME_MAX = 64 };

int asb_place_check_name(const char *name, asb_error *err);

/* Creates the folder of all names, and gives its path. */
int asb_place_prepare(char ret_path[PATH_MAX], asb_error *err);

/* Takes a name. Returns the descriptor that holds it, or -EEXIST. */
int asb_place_claim(const char *name, asb_error *err);
int asb_place_listen(int claim_fd, asb_error *err);

/* Removes a name's folder, and closes `claim_fd`. */
void asb_place_release(const char *name, int claim_fd);

/* Returns a socket to the name's holder, or -ENOENT. Each call on it waits `patience_ms` at most.
 */
int asb_place_connect(const char *name, int patience_ms, asb_error *err);

/* Adds the names that have a folder, sorted. */
void asb_place_list(asb_strv *names);

/* Removes the folders whose holder has gone, and counts them. */
int asb_place_sweep(const asb_sweep *sweep);
