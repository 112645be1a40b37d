/* The sandbox's /etc. */
#pragma once

#include "core/plan/root.h"

/* The sandbox's own files, and what is public of the host's or of --rootfs (`base`; else ""). */
void asb_root_add_etc(asb_root *root, const asb_spec *spec, const char *base);

/* For a path relative to /etc: whether it is, or lies in, an entry that is public on any host. */
bool asb_etc_is_listed(const char *path);

/* Whether the sandbox has this entry of its own, or must never get it, whatever the root. */
bool asb_etc_is_own(const char *name);
