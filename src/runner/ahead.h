/*
 * Sandboxes that are started ahead of demand, for a back end that is slow to start and cannot be
 * reset. Each takes one job and is then destroyed, and the job waits for neither step.
 */
#pragma once

#include "sandbox/sandbox.h"

typedef struct asb_ahead asb_ahead;

/* Keeps `policy`. Gives NULL where the back end or the policy has no use for any.
 */
int asb_ahead_new(const asb_policy *policy, asb_ahead **ret, asb_error *err);

/* Starts the first now, and not with the first job. `ahead` may be NULL. */
void asb_ahead_begin(asb_ahead *ahead);

/* Blocks until none is left. No job may be running. */
void asb_ahead_free(asb_ahead *ahead);

/* From asb_ahead_run(): the job has not run, and needs a sandbox that is built for it. */
enum { ASB_AHEAD_NONE = 1 };

/* As asb_run_fresh(), or ASB_AHEAD_NONE. `ahead` may be NULL. */
int asb_ahead_run(asb_ahead *ahead, const asb_policy *policy, const asb_job *job, asb_result **ret,
                  asb_error *err);
