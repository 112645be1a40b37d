/*
 * Many jobs under one policy, in sandboxes that are reset between them: with warm starts for
 * Python, and for graded jobs too, which asb_job_from_json() makes.
 * The conventions of <agent_sandbox.h> apply.
 */
#ifndef AGENT_SANDBOX_RUNNER_H
#define AGENT_SANDBOX_RUNNER_H

#include "agent_sandbox.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Any number of threads may run jobs on one runner, and it outlives the thread that made it. */
typedef struct asb_runner asb_runner;

enum {
    ASB_RUNNER_COLD = 1 << 0,  /**< Start Python anew for each job. */
    ASB_RUNNER_FRESH = 1 << 1, /**< Keep no slots: build every job's sandbox anew, cold. */
};

/**
 * Make a runner, blocking until its template, a started Python interpreter, is ready to be forked.
 * Where the back end or the interpreter allows no template, every job starts cold.
 * @param policy   Copied.
 * @param preload  NULL, or modules for the template to import, such as "numpy,pandas". They are
 *                 imported before the limits apply, with one capability in the sandbox's own user
 *                 namespace, so this is the operator's choice and never a client's. It also vouches
 *                 for the start-up hooks of the policy's packages, root and mounts. One that fails
 *                 is ASB_ERROR_USAGE.
 * @param flags    0, ASB_RUNNER_COLD or ASB_RUNNER_FRESH.
 */
ASB_PUBLIC int asb_runner_new(const asb_policy *policy, const char *preload, unsigned flags,
                              asb_runner **ret, asb_error *err);

/** End its sandboxes and release the runner. No call on it may be in progress. */
ASB_PUBLIC void asb_runner_free(asb_runner *runner);

/** Whether Python code starts warm. If not, `*ret_reason` (may be NULL) lives as the runner does.
 */
ASB_PUBLIC bool asb_runner_is_warm(const asb_runner *runner, const char **ret_reason);

/**
 * Like asb_run(), but warm where the job could not tell, and with the job's `limits` (one above
 * the policy's is ASB_ERROR_USAGE) and its `test` and `cases` honoured. The job's `profile` is the
 * caller's to check. Cancel it with asb_job_set_cancel_fd().
 * @param policy  NULL for the runner's, or one for this job alone. The job still starts warm if
 *                it differs from the runner's only in its limits.
 */
ASB_PUBLIC int asb_runner_run(asb_runner *runner, const asb_policy *policy, const asb_job *job,
                              asb_result **ret, asb_error *err);

/** The grade of a job with `test` or `cases`. */
typedef enum asb_verdict {
    ASB_VERDICT_NONE, /**< The job has neither. */
    ASB_VERDICT_PASSED,
    ASB_VERDICT_WRONG_ANSWER,
    ASB_VERDICT_INCOMPLETE, /**< The program ended before the test did. */
    ASB_VERDICT_RUNTIME_ERROR,
    ASB_VERDICT_TIME_LIMIT,
    ASB_VERDICT_MEMORY_LIMIT,
    ASB_VERDICT_OUTPUT_LIMIT,
    ASB_VERDICT_COMPILE_ERROR,
    ASB_VERDICT_ERROR, /**< Not the program's fault, so not to be counted against it. */
} asb_verdict;

ASB_PUBLIC asb_verdict asb_result_verdict(const asb_result *result);

/** The verdict as JSON spells it, such as "wrong_answer". */
ASB_PUBLIC const char *asb_verdict_name(asb_verdict verdict);

/** Whether the program was forked from a template. */
ASB_PUBLIC bool asb_result_is_warm(const asb_result *result);

/** Whether the job ran in a sandbox that was reset after another. */
ASB_PUBLIC bool asb_result_is_reused(const asb_result *result);

#ifdef __cplusplus
}
#endif

#endif
