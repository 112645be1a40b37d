/* Jobs with `cases`: one program, many inputs, and answers that are checked outside. */
#pragma once

#include "provision/run.h"

/* Runs a job that has no cases and needs no compiler, in a fresh sandbox. */
typedef int asb_run_fn(void *userdata, const asb_policy *policy, const asb_job *job,
                       asb_result **ret, asb_error *err);

/* Compiles the job once if it must, and runs each case in a sandbox of its own. */
int asb_run_cases(const asb_policy *policy, const asb_job *job, asb_run_fn *run, void *userdata,
                  asb_result **ret, asb_error *err);
