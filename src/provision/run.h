/* Running a job, with its compiler first if it has one, for the layers above. */
#pragma once

#include "provision/languages/compile.h"

/*
 * asb_run() with options, which may be NULL. It compiles the code unless job->executable is set,
 * and ignores the job's `cases`, `test`, `limits` and `profile`.
 */
int asb_run_with(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                 asb_result **ret, asb_error *err);
