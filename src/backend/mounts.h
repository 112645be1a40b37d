/* Checks on the host's folders, for boundaries that mount them with their owners as they are. */
#pragma once

#include "core/policy/policy.h"

/* Sends a notice when the sandbox's user will not be able to use the mount as asked. */
void asb_mount_warn_of_access(const asb_policy *policy, const asb_mount *mount);

/* Refuses a read-only mount with another beneath it, which Docker before 25 leaves writable. */
int asb_mount_refuse_nested(const asb_mount *mount, asb_error *err);
