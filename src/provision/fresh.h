/* Running one job, whose code needs no more compiling, in a sandbox of its own. */
#pragma once

#include "provision/provision.h"

/* Runs one job in one sandbox. If job->executable has bytes, they are its compiled code. */
typedef int asb_run_fn(void *userdata, const asb_policy *policy, const asb_job *job,
                       asb_result **ret, asb_error *err);

/* How to run, where the policy does not decide. */
typedef struct {
    const asb_backend *backend; /* NULL: as the policy says */
    uint32_t first_cpu;         /* as in asb_setup */
    asb_run_fn *step;           /* runs the compiler, then the program; NULL: asb_run_fresh() */
    void *userdata;
} asb_run_options;

/* Opens a sandbox, runs the job in it and closes it. `options` may be NULL. */
int asb_run_fresh(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                  asb_result **ret, asb_error *err);

/* The same, through options->step if there is one. */
int asb_run_step(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                 asb_result **ret, asb_error *err);
