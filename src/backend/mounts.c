/* Checks on the folders that --mount names. */
#include "backend/mounts.h"

#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"

void asb_mount_warn_of_access(const asb_policy *policy, const asb_mount *mount)
{
    struct stat info;
    if (policy->uid == 0 || stat(mount->source, &info) < 0)
        return;
    mode_t granted = info.st_uid == policy->uid   ? info.st_mode >> 6
                     : info.st_gid == policy->gid ? info.st_mode >> 3
                                                  : info.st_mode;
    if (!(granted & (mount->writable ? S_IWOTH : S_IROTH)))
        asb_policy_notify(policy,
                          "the sandbox's user, %u, may not %s '%s': change its mode or its owner%s",
                          policy->uid, mount->writable ? "write to" : "read", mount->source,
                          info.st_uid ? ", or run as its owner with --user" : "");
}

int asb_mount_refuse_nested(const asb_mount *mount, asb_error *err)
{
    if (mount->writable)
        return 0;
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return asb_fail_errno(err, -errno, "cannot look for mounts beneath '%s'", mount->source);

    int r = 0;
    struct mntent entry;
    char line[2 * PATH_MAX];
    while (r == 0 && getmntent_r(table, &entry, line, sizeof line)) {
        const char *below = asb_path_within(entry.mnt_dir, mount->source);
        if (below && *below && !hasmntopt(&entry, MNTOPT_RO))
            r = asb_refuse(err, -EXDEV, "mount a folder that has no other file system beneath it",
                           "the engine cannot keep '%s' read-only: '%s' is a mount of its own",
                           mount->source, entry.mnt_dir);
    }
    endmntent(table);
    return r;
}
