/* Reading the targets that `chaos` and `latency` are given. */
#pragma once

#include "core/policy/policy.h"

/*
 * Reads PROFILE[@BACKEND]. The back end `warm` means native, started from a template: the policy
 * then names native, and *ret_warm is true.
 */
int asb_target_read_profile(const char *text, asb_policy **ret, bool *ret_warm, asb_error *err);

/*
 * Reads [NAME=]COMMAND. Without a name, the target is called after its program. Release *ret_name
 * with free(); *ret_command points into `text`.
 */
int asb_target_read_wrap(const char *text, char **ret_name, const char **ret_command,
                         asb_error *err);
