/* Which policies and which jobs may run in a slot, and which may start warm there. */
#pragma once

#include "core/policy/policy.h"
#include "sandbox/job.h"

/* Each returns 0 when it may, and otherwise leaves the reason in `why`, which may be NULL. */
int asb_policy_may_use_slots(const asb_policy *policy, asb_error *why);
int asb_policy_may_start_warm(const asb_policy *policy, asb_error *why);

bool asb_is_built_in_python(const asb_policy *policy, const char *language);

/* Whether the job would behave after a fork of a template as it does after a cold start. */
bool asb_job_may_start_warm(const asb_policy *policy, const asb_job *job, bool preloading);

/* Whether it brings a file that would have been imported in place of one of ",these,modules,". */
bool asb_job_shadows_module(const asb_policy *policy, const asb_job *job, const char *modules);
