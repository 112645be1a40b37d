/* The parts of the root that take writes, and the layers beneath them. */
#pragma once

#include "core/plan/root.h"

/* Whether the root is an overlay, so that its layers may have anything at any path. */
bool asb_root_is_layered(const asb_spec *spec);

/* Whether those layers take the place of the host's system folders. */
bool asb_root_is_image(const asb_spec *spec);

/* The plan's first nodes: the storage and the root's overlay, where there are such. */
int asb_root_add_base(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err);

/* /tmp, the working directory and the home. */
void asb_root_add_writable(const asb_spec *spec, asb_link *link, asb_root *root);

/* `flags` are those that a bind of the same folder would have. */
void asb_root_add_overlay_mount(const asb_spec *spec, asb_link *link, asb_root *root,
                                const asb_mount *mount, uint32_t flags);
