/* Giving a job with `test` or `cases` its verdict, above one call that runs a job. */
#pragma once

#include "provision/run.h"
#include "runner/grading/bytecode.h"

typedef struct asb_grader {
    asb_run_fn *run; /* for a job that is not graded; two threads may call it at once */
    void *userdata;
    const asb_policy *policy; /* without the job's own limits: tests and checkers run under it */
    asb_bytecode *bytecode;   /* for that policy's Python, or NULL */
} asb_grader;

/* `policy` has the job's limits. */
int asb_grade(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
              asb_result **ret, asb_error *err);

/* The verdict that a run has whatever it answered, or ASB_VERDICT_NONE. */
asb_verdict asb_verdict_of_limits(const asb_result *result);
