/*
 * What a sandbox sees of the host's /etc. One rule decides, so that any installed program finds its
 * configuration and no secret comes with it. A file that everyone may read is public if
 *
 *   - it is byte for byte what a package installed, so that it says nothing of this host; or
 *   - it is on the short list of generated files in core/plan/root_etc.c.
 *
 * A link is public if it leads to something that is, or into the system folders.
 *
 * The public files are copied to a cache, so that a start takes one mount for them all. The copy is
 * brought up to date in place, and an open sandbox may see that, as it sees a change to /usr.
 */
#pragma once

#include "base/strv.h"
#include "core/policy/policy.h"

/* The folder, for free(), whose `etc` is that copy. NULL where none can be kept: it is no error. */
char *asb_etc_copy(const asb_policy *policy);

/* Makes `copy_fd` hold what is public in the folder `etc`, going by dpkg's and ucf's lists. */
int asb_etc_sync(const char *etc, const char *status_path, const char *ucf_path, int copy_fd);

/* packaged.c: "PATH MD5" for each file that dpkg or ucf installed, sorted. PATH is within /etc. */
void asb_packaged_read(const char *status_path, const char *ucf_path, asb_strv *ret);
bool asb_packaged_names(const asb_strv *packaged, const char *path);
bool asb_packaged_matches(const asb_strv *packaged, const char *path, const void *data,
                          size_t size);

void asb_strv_sort(asb_strv *list);
