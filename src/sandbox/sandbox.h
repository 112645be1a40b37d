/* What the layers above may ask of a sandbox beyond the public calls. */
#pragma once

#include "backend/backend.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

/* How to run, where the policy does not decide. */
typedef struct {
    const asb_backend *backend; /* NULL: as the policy says */
    void *context;              /* becomes link->context */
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

/* The open sandbox's own copy of its policy, its link (back end, id, enforced) and so on. */
const asb_policy *asb_sandbox_policy(const asb_sandbox *sandbox);
const asb_link *asb_sandbox_link(const asb_sandbox *sandbox);

/* The sandbox's audit trail, or NULL. It lives until the sandbox is closed. */
struct asb_audit *asb_sandbox_audit(asb_sandbox *sandbox);

/* Adds ASB_HIT_NETWORK and its hints for what the proxy has refused since the last result. */
void asb_sandbox_report_network(asb_sandbox *sandbox, asb_result *result);

/* asb_process_write() that gives up with -ETIMEDOUT. */
int asb_process_write_until(asb_process *process, const void *data, size_t size,
                            uint64_t deadline_ns, asb_error *err);

ASB_DEFINE_AUTO(asb_process, asb_process_free)
#define ASB_AUTO_PROCESS ASB_AUTO(asb_process_freep)

ASB_DEFINE_AUTO(asb_sandbox, asb_sandbox_close)
#define ASB_AUTO_SANDBOX ASB_AUTO(asb_sandbox_closep)
