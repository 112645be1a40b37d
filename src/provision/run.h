/* Running a job in a sandbox of its own, for the layers above. */
#pragma once

#include "provision/provision.h"

/* How to run, where the policy does not decide. */
typedef struct {
    const asb_backend *backend; /* NULL: as the policy says */
    void *context;              /* becomes order->context */
    uint32_t exec_flags;        /* ASB_EXEC_WARM */
    uint32_t first_cpu;         /* as in asb_setup */
} asb_run_options;

/* asb_run() with options, which may be NULL. It ignores the job's `cases`, `limits` and `profile`.
 */
int asb_run_with(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                 asb_result **ret, asb_error *err);

/*
 * Compiles a c or cpp job in a sandbox of its own. On success, either *ret_failure is a
 * `compile_error` (or `error`) result, or it is NULL and `ret_program` holds the executable.
 */
int asb_compile(const asb_policy *policy, const asb_job *job, asb_buf *ret_program,
                asb_result **ret_failure, asb_error *err);

/* asb_run_with() for a job whose code asb_compile() has turned into `program`. */
int asb_run_compiled(const asb_policy *policy, const asb_job *job, const asb_buf *program,
                     asb_result **ret, asb_error *err);
