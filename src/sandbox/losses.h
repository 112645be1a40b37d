/* The files of one copy that did not arrive. One failure is no reason to lose the other files. */
#pragma once

#include "core/policy/policy.h"

typedef struct {
    asb_error first;
    asb_strv names, messages;
} asb_losses;

void asb_losses_free(asb_losses *losses);
void asb_losses_add(asb_losses *losses, const char *name, const asb_error *why);

/*
 * Gives 0 if there are none, or else one error that names them. If they are more than it can hold,
 * each is also a warning to the policy's notice function. `policy` may be NULL.
 */
int asb_losses_report(const asb_losses *losses, const asb_policy *policy, asb_error *err);
