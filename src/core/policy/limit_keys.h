/* The limits by their keys in JSON: in a job's "limits", a server's profiles and the audit log. */
#pragma once

#include <jansson.h>

#include "core/policy/settings.h"

typedef struct {
    const char *key; /* NULL ends the table */
    const char *setting;
    bool jobs_only; /* a job may lower it, but a description of a policy leaves it out */
} asb_limit_key;

extern const asb_limit_key asb_limit_keys[];

/* The policy's limits as an object, or NULL. One that is not set is 0, or else left out. */
json_t *asb_limits_json(const asb_policy *policy, bool with_unset);
