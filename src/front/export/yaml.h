/* Writing JSON values as YAML. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/*
 * Adds an object as one block-style document. Any string that a reader might take for something
 * else is quoted.
 */
void asb_yaml_write(asb_buf *out, json_t *object);

/*
 * A string with each $ doubled, which is how Compose and Kubernetes are told to expand nothing.
 * NULL when memory runs out or the text is not UTF-8.
 */
json_t *asb_json_unexpanded(const char *text);

/* An array of those, from one that is ended by NULL. */
json_t *asb_json_unexpanded_list(const char *const *words);

#define asb_not_utf8(err)                                                                          \
    asb_usage(err, "use UTF-8 in variables, paths and arguments",                                  \
              "a setting cannot be written as YAML")
