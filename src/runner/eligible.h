/* Which policies and which jobs may start warm. */
#pragma once

#include "runner/warm/template.h"
#include "sandbox/job.h"

/* Returns 0 when the policy may have a template, and otherwise leaves the reason in `why`. */
int asb_policy_may_start_warm(const asb_policy *policy, bool preloading, asb_error *why);

/* Whether the job would behave after a fork of this template as it does after a cold start. */
bool asb_job_may_start_warm(const asb_template *template, const asb_policy *policy,
                            const asb_job *job);
