/* What must hold for any bytes given as a profile. Shared by the fuzzer and the seeded test. */
#pragma once

#include "core/policy/profile.h"

/* Returns the property that broke, or NULL. */
static inline const char *broken_profile_property(const char *text, size_t size, bool *ret_accepted)
{
    asb_error err;
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    *ret_accepted = asb_profile_parse("fuzz.ini", text, size, &policy, &err) == 0;
    if (!*ret_accepted) {
        for (const char *at = err.message; *at; at++)
            if ((unsigned char)*at < ' ')
                return "an error holds no control character";
        return asb_skip_prefix(err.message, "fuzz.ini") ? NULL : "an error names the file";
    }
    ASB_AUTO_FREE char *string = strndup(text, size);
    const bool says_none = string && strcasestr(string, "none");
    if (policy->timeout_ms > 3600000 ||
        (!says_none && (policy->timeout_ms == 0 || policy->output_bytes == 0)))
        return "a policy has a deadline and an output cap, unless its profile says none";

    ASB_AUTO_POLICY asb_policy *copy = NULL;
    if (asb_policy_copy(policy, &copy, NULL) < 0)
        return "a policy can be copied";
    ASB_AUTO_FREE char *before = asb_policy_to_json(policy);
    asb_policy_free(ASB_TAKE(policy, NULL));
    ASB_AUTO_FREE char *after = asb_policy_to_json(copy);
    return before && after && asb_streq(before, after) ? NULL : "a copy is equal and independent";
}
