/* The parts of the root that come from the host's system or from --rootfs. */
#pragma once

#include "core/plan/root.h"

#define ASB_NIXOS_SYSTEM "/run/current-system"
#define ASB_NIXOS_PROGRAMS ASB_NIXOS_SYSTEM "/sw/bin"

/* Where to look on the host for a program that a sandbox would find. */
#define ASB_HOST_PATH ASB_SYSTEM_PATH ":" ASB_NIXOS_PROGRAMS

/* The top-level folders, and an /etc. */
int asb_root_add_system(asb_root *root, const asb_spec *spec, asb_error *err);

/* Whether a canonical path lies in one of the host's folders that a sandbox sees. */
bool asb_root_is_system_path(const char *path);

/* Adds the host's `source` at `target`: a link as the same link, anything else as a mount. */
void asb_root_mirror(asb_root *root, const char *source, const char *target, uint32_t flags);
