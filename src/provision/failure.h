/* The result of a job that could not be run, for the front doors that answer with one anyway. */
#pragma once

#include "sandbox/job.h"
#include "sandbox/result.h"

/*
 * An `error` result, or NULL without memory. It carries the id and meta of `job`, which may be
 * NULL, and has a verdict if that job is graded.
 */
asb_result *asb_result_of_failure(const asb_policy *policy, const asb_job *job,
                                  const asb_error *failure);
