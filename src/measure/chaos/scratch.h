/* A chaos run's folders on the host. Each is locked while in use, so a sweep can tell strays. */
#pragma once

#include <limits.h>

#include "backend/backend.h"

/* For what is mounted into a sandbox: /tmp may be a tmpfs that takes no id-mapped mount. */
#define CHAOS_ON_DISK "/var/tmp"
#define CHAOS_IN_TMP "/tmp"

/* $TMPDIR, or else /tmp: for what no sandbox is to see. */
const char *chaos_callers_tmp(void);

typedef struct {
    char path[PATH_MAX];
    int fd; /* holds the lock; or -1 */
} chaos_scratch;

#define CHAOS_NO_SCRATCH ((chaos_scratch){ .fd = -1 })

/* `parent` is one of the three above. */
int chaos_scratch_make(const char *parent, chaos_scratch *ret);
void chaos_scratch_remove(chaos_scratch *scratch);

/* Removes this user's folders that a killed run has left, and counts them. `sweep` may be NULL. */
int chaos_scratch_sweep(const asb_sweep *sweep);
