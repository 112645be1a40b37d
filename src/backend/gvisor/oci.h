/* The OCI bundle for a policy. */
#pragma once

#include "backend/gvisor/bundle.h"

/* Whether the sandbox uses the host's network. gVisor has no bridge without an engine. */
bool asb_oci_shares_network(const asb_policy *policy);

/* Fills the bundle with config.json and with root/, which holds the guest and the planned nodes. */
int asb_oci_write(const asb_policy *policy, const asb_root *root, const asb_bundle *bundle,
                  asb_error *err);
