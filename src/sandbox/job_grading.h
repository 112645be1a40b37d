/* The keys of a job's JSON that say how it is graded. */
#pragma once

#include "sandbox/job.h"

bool asb_is_grading_key(const char *key);

/* Reads them all, after the job's other keys, and refuses what would not check what it seems to. */
int asb_job_read_grading(asb_job *job, const asb_value *object, asb_error *err);
