/* Giving a job with `test` or `cases` its verdict, above one call that runs a job. */
#pragma once

#include "provision/run.h"
#include "runner/grading/bytecode.h"

/* Runs a job that is not graded and needs no compiler. Two threads may call it at once. */
typedef int asb_run_fn(void *userdata, const asb_policy *policy, const asb_job *job,
                       asb_result **ret, asb_error *err);

typedef struct asb_grader {
    asb_run_fn *run;
    void *userdata;
    const asb_policy *policy; /* without the job's own limits: tests and checkers run under it */
    asb_bytecode *bytecode;   /* for that policy's Python, or NULL */
} asb_grader;

/* `policy` has the job's limits. */
int asb_grade(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
              asb_result **ret, asb_error *err);
