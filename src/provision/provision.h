/* From a policy to a spec, and so to an open sandbox. */
#pragma once

#include "sandbox/sandbox.h"

/* The back end that the policy names, or the first that `auto` would try, given the store. */
int asb_provision_choose(const asb_policy *policy, const asb_backend **ret, asb_error *err);

/*
 * Resolves a policy for `backend`, or with NULL for the first that the policy would try. It may
 * install packages, which `cancel_fd` (or -1) interrupts.
 */
int asb_provision(const asb_policy *policy, const asb_backend *backend, int cancel_fd,
                  const asb_spec **ret, asb_error *err);

/*
 * Provisions and opens. With a NULL `backend`, `auto` turns to an engine if the built-in one is
 * refused. asb_sandbox_spec() then gives the spec that was settled on, to open more from.
 */
int asb_provision_open(const asb_policy *policy, const asb_backend *backend,
                       const asb_open_options *options, asb_sandbox **ret, asb_error *err);
