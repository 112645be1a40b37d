/* What the suite is asked to score. */
#pragma once

#include "backend/backend.h"

typedef enum {
    CHAOS_LOCAL,   /* one of our back ends that starts from this process, and so inside the arena */
    CHAOS_ENGINE,  /* a container or Pod, which a daemon starts outside any namespace of ours */
    CHAOS_WRAPPED, /* a command line that runs the Python program on its standard input */
} chaos_kind;

typedef struct {
    char *name;
    chaos_kind kind;
    asb_policy *policy;         /* NULL when wrapped */
    const asb_backend *backend; /* likewise */
    bool warm;
    char *command;
} chaos_target;

/* Reads PROFILE or PROFILE@BACKEND. ASB_ERROR_USAGE for a wrong name; else its engine is absent. */
int chaos_target_from_profile(const char *text, chaos_target *ret, asb_error *err);

/* Reads [NAME=]CMD. */
int chaos_target_from_wrap(const char *text, chaos_target *ret, asb_error *err);

void chaos_target_free(chaos_target *target);

/* An address of this host's that the target's containers can reach, or "". */
void chaos_target_host_address(const chaos_target *target, char *out, size_t out_size);
