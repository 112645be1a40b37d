/* What the layers above may ask of a sandbox beyond the public calls. */
#pragma once

#include "backend/backend.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

/* How to open one sandbox, where its spec does not decide. */
typedef struct {
    bool one_shot;        /* it will run one command, which is cheaper to watch and to end */
    uint64_t lifetime_ms; /* 0: the policy's */
    int cancel_fd;        /* readable when the open should give up, and not kept; or -1 */
    uint32_t plan_flags;  /* becomes order->plan_flags */
    uint32_t first_cpu;   /* as in asb_setup */
} asb_open_options;

/* Opens a sandbox, which holds a reference to `spec` for as long as it needs one. */
int asb_sandbox_open_spec(const asb_spec *spec, const asb_open_options *options, asb_sandbox **ret,
                          asb_error *err);

/*
 * The same in steps, for a caller that has yet to make the spec. The first names the sandbox and
 * starts its audit trail. The second builds the walls, and after a failure may be tried with
 * another spec. The third gives up: it logs why, and frees the sandbox.
 */
int asb_sandbox_new(const asb_policy *policy, asb_sandbox **ret, asb_error *err);
int asb_sandbox_connect(asb_sandbox *sandbox, const asb_spec *spec, const asb_open_options *options,
                        asb_error *err);
void asb_sandbox_abandon(asb_sandbox *sandbox, const asb_error *failure);

/* Logs that a connected sandbox is open, and publishes its ports. After a failure, abandon it. */
int asb_sandbox_announce(asb_sandbox *sandbox, asb_error *err);

/*
 * Gives the whole sandbox to one job, before that job's files go in: it lasts for as long as the
 * job may need, and the job's cancel descriptor ends it. A job that shares a sandbox needs no such
 * call, as its deadline and its cancel descriptor then bind to its process alone.
 */
int asb_sandbox_bind(asb_sandbox *sandbox, const asb_job *job, asb_error *err);

/* The wall time that applies to a job, or 0 for none. */
uint64_t asb_job_wall_ms(const asb_job *job, const asb_policy *policy);

/* How long a sandbox must last to see this job through. */
uint64_t asb_job_lifetime_ms(const asb_job *job, const asb_policy *policy);

/* What the sandbox was opened from, that spec's policy, and what its back end yielded. */
const asb_spec *asb_sandbox_spec(const asb_sandbox *sandbox);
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
