/* Policies, and text of any origin, as JSON values. Each returns a new reference, or NULL. */
#pragma once

#include <jansson.h>

#include "core/policy/policy.h"

/* A string with U+FFFD in place of bytes that are not UTF-8. */
json_t *asb_json_bytes(const void *data, size_t size);

/* The same for a C string; NULL gives null. */
json_t *asb_json_text(const char *text);
json_t *asb_json_list(const asb_strv *list);

/* One line for free(), with each number in as few digits as read back the same. */
char *asb_json_dump(const json_t *value);

/* Keys are the settings' names. Sizes are bytes, times are seconds, and no limit is null. */
json_t *asb_policy_json(const asb_policy *policy);

/* {protection: mechanism} */
json_t *asb_enforced_json(const asb_enforced *enforced);
