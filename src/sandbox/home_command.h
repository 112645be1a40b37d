/* The hint for a command that the sandbox lacks and the caller's home has. */
#pragma once

#include "core/policy/policy.h"

/* Adds it if that is so. `name` has no slash. The hint does not say where the home is. */
void asb_hint_at_home_command(asb_strv *hints, const asb_policy *policy, const char *name);
