/* Compiling a job's code. */
#pragma once

#include "provision/fresh.h"

/* What came of it. Start one zeroed. */
typedef struct {
    asb_buf executable;  /* for job->executable; empty if the language has no compiler */
    asb_result *failure; /* or else a `compile_error` or `error` result, for the caller to take */
} asb_build;

void asb_build_free(asb_build *made);
#define ASB_AUTO_BUILD ASB_AUTO(asb_build_free)

/* Runs the compiler, if the job has one, in a sandbox of its own. `options` may be NULL. */
int asb_compile(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                asb_build *ret, asb_error *err);
