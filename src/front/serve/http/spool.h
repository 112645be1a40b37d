/* A body that is too large for memory, in a file with no name in the caller's cache. */
#pragma once

#include "base/error.h"

typedef struct {
    bool used;
    int fd;
    size_t size;
    const char *data; /* once it is mapped */
} asb_spool;

/* The first call makes the file. */
int asb_spool_add(asb_spool *spool, const void *data, size_t size, asb_error *err);
int asb_spool_map(asb_spool *spool, asb_error *err);
void asb_spool_free(asb_spool *spool);
