/* The parts of the root that come from the host's system or from --rootfs. */
#pragma once

#include "core/plan/root.h"

/* The top-level folders, and an /etc. */
int asb_root_add_system(asb_root *root, const asb_policy *policy, asb_error *err);

/* Adds the host's `source` at `target`: a link as the same link, anything else as a mount. */
void asb_root_mirror(asb_root *root, const char *source, const char *target, uint32_t flags);
