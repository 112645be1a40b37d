/* Dividing a planned root between the host's kernel, which merges layers, and runsc. */
#pragma once

#include "backend/gvisor/bundle.h"

typedef struct {
    asb_root mounts; /* what runsc is given: it has no STORAGE, LAYER or OVERLAY */
    bool staged;     /* the root is merged from layers, by the plan in the bundle */
    asb_strv seeds;  /* in pairs: a read-only folder inside, and the tmpfs that gets a copy of it */
} asb_division;

/* Writes the stage's plan into the bundle, if the spec has layers. */
int asb_layers_divide(const asb_spec *spec, const asb_root *root, const asb_bundle *bundle,
                      asb_division *ret, asb_error *err);
void asb_division_free(asb_division *division);
