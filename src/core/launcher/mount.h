/*
 * The kernel's mount calls, on descriptors. A "detached" mount is in no namespace yet, so its
 * attributes are set before anything can reach it. All return a negative errno on failure.
 */
#pragma once

#include <linux/mount.h>

#include "core/wire/plan.h"

#define MOUNT_HARMLESS (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* A detached copy of a tree and of every mount beneath it. `path` may be "". */
int mount_clone(int dir_fd, const char *path, struct mount_attr attributes);

/* The same for a node's source, with the node's attributes. idmap_fd is a user namespace or -1. */
int mount_clone_source(const asb_node *node, int idmap_fd);

/* A new, detached file system. `options` holds names and values in turn, and ends with NULL. */
int mount_new(const char *type, const char *const *options, uint64_t attributes);

/* `size_bytes` may be 0, for no bound. `node_flags` gives its mode, and whether it is noexec. */
int mount_new_tmpfs(uint64_t size_bytes, uint32_t node_flags);

/* Mounts an overlay on `name` in the working directory. Paths in `options` start there too. */
int mount_overlay(const char *name, const char *options, bool noexec);

int mount_attach(int mount_fd, int target_fd);

/* Attaches it on top of "/". Paths without `..` still start from the root that lies beneath. */
int mount_over_root(int mount_fd);

/*
 * Binds a node's source on `name` in the working directory. This is half the work of a detached
 * mount, which gets a mount namespace of its own. But it follows links, so it is only for an entry
 * that is not a link and that nobody else can replace.
 */
int mount_bind_by_name(const asb_node *node, const char *name);

/* Makes this mount read-only, and not those beneath it. */
int mount_seal(int mount_fd);

/* Has the file system mounted at `path` forget every entry that is not in use. */
int mount_drop_cached_entries(const char *path);

/* Keeps every later mount and unmount in this mount namespace from reaching another, and back. */
int mount_make_all_private(void);

/* Takes this mount, and all beneath it, out of the namespace. It changes the working directory. */
int mount_detach(int mount_fd);

/* Makes this mount the root, and leaves no other in the namespace. */
int mount_pivot(int root_fd);
