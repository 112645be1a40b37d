/* Files that the build puts into the binary: profiles, attacks, the web page and the guest. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name; /* its path in the source tree, or its bare name if the build made it */
    const char *data; /* a NUL follows the bytes */
    size_t size;
    const char *hash; /* the first 16 hex digits of its SHA-256 */
} asb_embedded;

/* Sorted by name, and ended by an entry without one. */
extern const asb_embedded asb_embedded_files[];

/* NULL when there is no such file. */
const asb_embedded *asb_embedded_find(const char *name);

/* The next file after `previous` (NULL: the first) whose name starts with `prefix`, or NULL. */
const asb_embedded *asb_embedded_next(const char *prefix, const asb_embedded *previous);
