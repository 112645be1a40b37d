/* Finding out what this host makes of a policy, for `profiles` and `doctor`. */
#pragma once

#include "core/policy/policy.h"

typedef struct {
    const char *backend; /* NULL when none could be chosen */
    bool usable;
    bool ran; /* a program ran, so `enforced` is filled; otherwise the engine was only asked */
    asb_enforced enforced;
    asb_error error; /* when it is not usable */
} asb_trial;

/*
 * Runs an empty script under the policy. Unless `thorough`, a back end that might pull an image,
 * boot a machine or create a Pod is only asked whether it is there.
 */
void asb_trial_run(const asb_policy *policy, bool thorough, asb_trial *ret);
