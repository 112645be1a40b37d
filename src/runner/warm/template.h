/* Starting Python as a slot's template. */
#pragma once

#include "sandbox/slot.h"

/* The one file, in the working directory, that its forks run. */
#define ASB_TEMPLATE_SCRIPT "main.py"

typedef struct {
    const char *preload; /* "" for none */
    uint32_t hash_seed;  /* not 0 */
    const char *prelude; /* NULL, or Python of ours that fills template.py's `harnesses` */
} asb_python_start;

/*
 * Starts Python in a new slot, and stops it short of reading its script. `base` has the template's
 * other fields. Adds the top-level modules that it has imported, with a comma on both sides of
 * each. ASB_ERROR_USAGE means that the preloaded modules may be at fault.
 */
int asb_python_template_start(asb_slot *slot, const asb_template *base,
                              const asb_python_start *start, int cancel_fd, asb_buf *modules,
                              asb_error *err);
