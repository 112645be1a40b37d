/* Running a batch's jobs on this host, with one runner for each profile that they name. */
#pragma once

#include "front/batch/batch.h"

/* Makes a built-in profile's policy, with the operator's flags on top. */
typedef int asb_profile_fn(void *userdata, const char *name, asb_policy **ret, asb_error *err);

typedef struct {
    const asb_policy *policy; /* outlives the batch */
    const char *preload;
    unsigned runner_flags;
    const char *named_profile; /* what --profile said, which binds every job; or NULL */
    asb_profile_fn *load_profile;
    void *userdata;
} asb_local_options;

typedef struct asb_local asb_local;

int asb_local_open(const asb_local_options *options, asb_local **ret, asb_error *err);
void asb_local_free(asb_local *local);
asb_batch_run_fn asb_local_run;
