/* For back ends that give each sandbox a user id of its own, in place of the profile's. */
#pragma once

#include "core/policy/policy.h"

/* Whether the user is that of `hardened` or `agent`, rather than one that the caller needs. */
static inline bool asb_has_stock_user(const asb_policy *policy)
{
    return policy->uid == 65534 || policy->uid == 10001;
}
