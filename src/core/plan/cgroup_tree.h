/* Reading and arranging the cgroup file system, for the files that cgroup.h describes. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/util.h"

#define ASB_CGROUP_MOUNT "/sys/fs/cgroup"

bool asb_cgroup_is_v2(const char *path);

/* The folder of this process's cgroup for a v1 controller, or with NULL in the v2 hierarchy. */
int asb_cgroup_own_folder(const char *controller, char ret_path[PATH_MAX]);

/* Whether a file such as cgroup.controllers has this word. */
bool asb_cgroup_lists(int dir_fd, const char *file, const char *word);

/* Gives a v2 cgroup's children a controller, unless they have it. */
int asb_cgroup_enable(int dir_fd, const char *controller);

/* Moves a process into the cgroup's leaf, so that the cgroup itself holds none. */
int asb_cgroup_move_to_leaf(int dir_fd, pid_t pid);

/* The folder of this process's systemd scope, which is started on first use. */
int asb_scope_open(char ret_path[PATH_MAX]);

/* Whether `path` is that scope. */
bool asb_scope_is_ours(const char *path);

/* Has systemd move a process into the scope's leaf. */
int asb_scope_attach(pid_t pid);
