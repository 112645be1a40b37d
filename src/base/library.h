/* Loading a shared library when it is needed, so that other commands start without it. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *name;
    void *slot; /* the address of a pointer to a function */
} asb_symbol;

/*
 * Fills every slot, or fails with `hint` as the remedy. The library then stays loaded, since it may
 * have left handlers that run at exit.
 */
int asb_library_load(const char *file, const asb_symbol *symbols, size_t count, const char *hint,
                     asb_error *err);
