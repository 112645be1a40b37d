/* The OCI bundle for a policy. */
#pragma once

#include "backend/gvisor/layers.h"

/* Whether the sandbox uses the host's network. gVisor has no bridge without an engine. */
bool asb_oci_shares_network(const asb_policy *policy);

/* gVisor makes up /dev, /proc and /sys itself, and none of them shows anything of the host's. */
bool asb_oci_is_emulated(const asb_node *node);

/* Fills the bundle with config.json and with root/, which holds the guest and, unless the root is
 * staged, the planned nodes. */
int asb_oci_write(const asb_policy *policy, const asb_division *division, const asb_bundle *bundle,
                  asb_error *err);
