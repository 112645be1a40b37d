/*
 * What a program can change on the host through a writable mount must not steer the host: neither
 * later in this run, nor in the next under the same policy.
 */
#pragma once

#include "core/policy/policy.h"

/* Whether the path, or a link on the way to it, lies in a writable mount. */
bool asb_policy_reaches(const asb_policy *policy, const char *path);

/* Refuses a path that passes through such a link. `what` names it, as in "--out-dir". */
int asb_policy_refuse_links(const asb_policy *policy, const char *what, const char *path,
                            asb_error *err);

/* Refuses a file that the program could rewrite, too. It need not exist. */
int asb_policy_refuse_reach(const asb_policy *policy, const char *what, const char *path,
                            asb_error *err);

/*
 * Opens a host path with `flags`, where O_DIRECTORY | O_CREAT makes missing folders. Such a link is
 * never followed, even one that appears meanwhile. `policy` may be NULL. Returns the descriptor.
 */
int asb_policy_open(const asb_policy *policy, const char *path, int flags);

/* Whether a --mount takes the place of this path inside. */
bool asb_mount_covers(const asb_policy *policy, const char *folder);

bool asb_policy_has_writable_mount(const asb_policy *policy);

/* Applies the two refusals to the paths that the policy itself names. */
int asb_policy_check_reach(const asb_policy *policy, asb_error *err);
