/* Profiles: the built-in ones, and users' files of the same form. */
#pragma once

#include "core/policy/policy.h"

/* The built-in profiles' names, weakest first, ended by NULL. */
extern const char *const asb_profile_names[];

/* Whether asb_policy_new() would take this as a name or alias, and so read no file. */
bool asb_profile_is_builtin(const char *name);

const char *asb_level_name(asb_level level);

/* Reads a profile from memory. It may extend only a built-in one. `name` is for errors too. */
int asb_profile_parse(const char *name, const char *text, size_t size, asb_policy **ret,
                      asb_error *err);

/* Reads a TARGET of `chaos` and `latency`: PROFILE or PROFILE@BACKEND. */
int asb_policy_for_target(const char *target, asb_policy **ret, asb_error *err);
