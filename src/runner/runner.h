/* What only the project's own service and measurements may ask of a runner. */
#pragma once

#include <stdint.h>

#include "agent_sandbox/runner.h"

/* asb_runner_new() for a control, whose slots take only these ASB_RESET_* steps between jobs. */
int asb_runner_new_with(const asb_policy *policy, const char *preload, unsigned flags,
                        uint32_t resets, asb_runner **ret, asb_error *err);

/* On a back end that is slow to start, starts a sandbox now for the first job to come. */
void asb_runner_expect_job(asb_runner *runner);
