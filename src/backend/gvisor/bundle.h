/*
 * A sandbox's folder in the caller's cache: its OCI configuration, the skeleton of its root and
 * runsc's state. Its owner holds a lock on it, so one that can be locked is a stray.
 */
#pragma once

#include "backend/backend.h"

typedef struct {
    char path[PATH_MAX];
    int dir_fd; /* -1 until the folder exists */
} asb_bundle;

/* Makes the folder, empty but for the session's name, after removing any strays. */
int asb_bundle_create(const asb_order *order, asb_bundle *bundle, asb_error *err);
void asb_bundle_remove(asb_bundle *bundle);

/* Creates a file that anybody may read, whatever the umask. */
int asb_bundle_write(const asb_bundle *bundle, const char *name, const void *data, size_t size);

/* The back end's cleanup(). */
int asb_bundle_sweep(const asb_sweep *sweep, asb_error *err);
