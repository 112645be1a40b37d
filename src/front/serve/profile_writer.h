/* Writes a policy as a profile file, so that another process can be given the same policy. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "core/policy/policy.h"

/* Whether the profile `source`, a name or a file, gives `policy` but for back end and session. */
bool asb_profile_gives(const char *source, const asb_policy *policy);

/* Creates `path`, and checks that it gives `policy` back. Only the caller's user can read it. */
int asb_profile_write(const asb_policy *policy, const char *path, asb_error *err);
