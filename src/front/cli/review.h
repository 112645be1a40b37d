/* Asking the person at the terminal whether a sandbox's changes may reach the host. */
#pragma once

#include "agent_sandbox.h"

/*
 * Lists the changes, and applies them on a yes. If nobody can be asked, or they cannot be applied,
 * they are kept as a snapshot. `mount` is the one whose diff is on offer.
 */
int asb_review_with_user(asb_sandbox *sandbox, const char *mount, asb_error *err);
