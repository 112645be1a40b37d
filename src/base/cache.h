/* The caller's private folder for things that are built once. */
#pragma once

#include <limits.h>

#include "base/error.h"

/*
 * Creates $XDG_CACHE_HOME/agent-sandbox/NAME (under ~/.cache by default) and gives its path.
 * Refuses a folder that another user owns or may write to, because what is in it gets executed.
 */
int asb_cache_dir(const char *name, char ret_path[PATH_MAX], asb_error *err);

/* That path alone, for one who only looks; then check the open folder with the second call. */
int asb_cache_path(const char *name, char ret_path[PATH_MAX]);
bool asb_cache_is_private(int dir_fd);

/*
 * Locks ENTRY.lock, and returns a descriptor that holds the lock; the kernel lets go of it if we
 * die. `waiting`, which may be NULL, is called once if another has the lock.
 */
int asb_cache_lock(const char *entry, int cancel_fd, void (*waiting)(const void *),
                   const void *userdata, asb_error *err);

/* Renames the folder STAGING/NAME to `entry`, readable by a sandbox. Refuses a link in it. */
int asb_cache_publish(const char *staging, const char *name, const char *entry);
