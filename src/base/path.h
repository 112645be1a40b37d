/* Reaching files beneath a folder whose contents somebody else controls. */
#pragma once

#include <limits.h>
#include <time.h>

#include "base/util.h"

/* Whether `path` is relative, not empty, and free of `..` steps. */
bool asb_path_is_beneath(const char *path);

/* What follows the folder `prefix` in `path` ("" for the folder itself), or NULL. */
const char *asb_path_within(const char *path, const char *prefix);

/* Formats a path into `out`, or gives -ENAMETOOLONG. */
int asb_path_format(char out[PATH_MAX], const char *format, ...) ASB_PRINTF(2, 3);

/*
 * Opens the folder that holds `path`, one step at a time, following no symbolic link (-ELOOP) and
 * no `..` (-EXDEV). With `create`, missing folders are made. `ret_name` gets the last step, or "."
 * when the path names `root_fd` itself. Returns an O_PATH descriptor. It does without openat2(),
 * which gVisor lacks.
 */
int asb_open_parent(int root_fd, const char *path, bool create, char ret_name[NAME_MAX + 1]);

/* openat2(), with `resolve` as in <linux/openat2.h>. Adds O_CLOEXEC. Returns a descriptor. */
int asb_open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve);

/* Creates a regular file beneath `root_fd`, in place of any file or link there. */
int asb_create_beneath(int root_fd, const char *path, unsigned mode);

/* The times for futimens() that change only the time of modification. */
void asb_file_times(int64_t modified_ns, struct timespec ret[2]);

/* Creates a folder of the caller's own, and those above it. */
int asb_mkdir_all(const char *path, unsigned mode);

/* Removes a file or a whole tree, at any depth and whatever its modes. Follows no link. */
int asb_remove_tree(int dir_fd, const char *name);

/* Calls `visit` for each name in an open folder until it returns other than 0. No allocation. */
typedef int asb_visit_fn(void *userdata, int dir_fd, const char *name, unsigned char type);
int asb_each_entry(int dir_fd, asb_visit_fn *visit, void *userdata);
