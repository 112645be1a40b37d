/* What a client must know of a named sandbox to drive it as if it had opened it. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct {
    const char *id;
    const asb_backend *backend;
    asb_policy *policy;
} asb_description;

void asb_description_write(asb_buf *out, const char *id, const asb_spec *spec,
                           const asb_link *link);

/*
 * `ret->id` and link->enforced point into what is read. The caller frees `ret->policy` and `link`,
 * after a failure too.
 */
int asb_description_read(asb_reader *in, asb_description *ret, asb_link *link);
