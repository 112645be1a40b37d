/* Sharing a file or folder of the caller's at its own path, without the credentials in it. */
#pragma once

#include <limits.h>

#include "core/policy/policy.h"

/* Whether this is the caller's home, or a folder above it. */
bool asb_share_holds_home(const char *path);

/*
 * Mounts an absolute `path` read-only, unless the sandbox has it already, and covers each
 * credential file in it with an empty one. `what` names the setting in an error.
 */
int asb_share(asb_policy *policy, const char *what, const char *path, asb_error *err);
