/* What the files of this folder share. Each step gives a result that has a verdict. */
#pragma once

#include "runner/grading/grading.h"

/* The job as a sandbox gets it: without its tests, its answers or its other inputs. It borrows. */
asb_job asb_job_ungraded(const asb_job *job);

/* asb_compile(), with the compiler run as the grader runs everything else. */
int asb_grader_compile(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                       asb_build *ret, asb_error *err);

/* cases.c: compiles the job once if it must, and runs each case in a sandbox of its own. */
int asb_grade_cases(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                    asb_result **ret, asb_error *err);

/* Makes `total` cover `one` too: its costs, its limits, and its failure if that is the first. */
int asb_result_include(asb_result *total, const asb_result *one, asb_error *err);

/* apart.c: runs the job's test, or for a `call` that case, in a sandbox apart from its code. */
int asb_grade_apart(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                    const asb_job_case *call, asb_result **ret, asb_error *err);

/* checker.c */

typedef struct {
    const asb_grader *grader;
    const asb_job *job; /* whose checker it is */
    asb_build build;
} asb_checker;

/* Compiles it if it must. *ret_failure is then NULL, or an `error` result. */
int asb_checker_prepare(asb_checker *checker, asb_result **ret_failure, asb_error *err);

/* Gives `result`, of a program that ended well, its verdict. */
int asb_checker_judge(const asb_checker *checker, const asb_job_case *one, asb_result *result,
                      asb_error *err);

/* verdict.c */

/* Whether Python refused the job's script, and so ran none of it. */
bool asb_is_python_syntax_error(const asb_job *job, const asb_result *result);

/* Makes it an `error`, in status and verdict. `hint` may be NULL. */
void asb_verdict_blame_us(asb_result *result, const char *hint, const char *format, ...)
    ASB_PRINTF(3, 4);
