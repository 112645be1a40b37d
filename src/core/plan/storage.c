/* The caller's part in a sandbox's storage. */
#include "core/plan/storage.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cache.h"
#include "base/path.h"
#include "base/text.h"
#include "core/policy/reach.h"

#define CACHE_NAME "storage"

int asb_storage_choose(const asb_policy *policy, char ret_path[PATH_MAX], asb_error *err)
{
    char base[PATH_MAX], name[17];
    int r = asb_cache_dir(CACHE_NAME, base, err);
    if (r < 0)
        return r;
    r = asb_policy_refuse_reach(policy, "the storage", base, err);
    if (r < 0)
        return r;
    r = asb_random_hex(name, sizeof name);
    if (r == 0)
        r = asb_path_format(ret_path, "%s/%s", base, name);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot name a folder in '%s'", base);
    return 0;
}

static int remove_if_stray(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    asb_sweeping *state = userdata;
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        asb_sweeping_remove_unlocked(state, dir_fd, name, fd);
    return 0;
}

int asb_storage_sweep(const asb_sweep *sweep)
{
    char base[PATH_MAX];
    if (asb_cache_path(CACHE_NAME, base) < 0)
        return 0;
    ASB_AUTO_CLOSE int dir_fd = open(base, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir_fd < 0 || !asb_cache_is_private(dir_fd))
        return 0;
    asb_sweeping state = { sweep, base, 0 };
    asb_each_entry(dir_fd, remove_if_stray, &state);
    return state.count;
}

/* The keeper is our child and has not been reaped, so its pid is still its own. */
int asb_link_open_written(const asb_link *link, const char *target)
{
    if (link->child.pid_fd < 0)
        return -ESRCH;
    for (size_t i = 0; i < link->held.count; i++) {
        if (!asb_streq(link->held.items[i], target))
            continue;
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%zu", (int)link->child.pid, ASB_HELD_FD_BASE + i);
        return asb_checked(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    }
    return -ENOENT;
}
