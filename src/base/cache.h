/* The caller's private folder for things that are built once. */
#pragma once

#include <limits.h>

#include "base/error.h"

/*
 * Creates $XDG_CACHE_HOME/agent-sandbox/NAME (under ~/.cache by default) and gives its path.
 * Refuses a folder that another user owns or may write to, because what is in it gets executed.
 */
int asb_cache_dir(const char *name, char ret_path[PATH_MAX], asb_error *err);
