/* Writing JSON values as YAML. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/*
 * Adds an object as one block-style document. Any string that a reader might take for something
 * else is quoted.
 */
void asb_yaml_write(asb_buf *out, json_t *object);

#define asb_not_utf8(err)                                                                          \
    asb_usage(err, "use UTF-8 in variables, paths and arguments",                                  \
              "a setting cannot be written as YAML")
