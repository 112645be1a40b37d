/* Creates, removes and sweeps the folders of gVisor sandboxes. */
#include "backend/gvisor/bundle.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/io.h"
#include "base/path.h"

typedef struct {
    const asb_sweep *sweep;
    const char *parent;
    int count;
} sweeping;

static int open_folder(int dir_fd, const char *name)
{
    return asb_checked(openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static bool is_in_session(int bundle_fd, const char *session)
{
    ASB_AUTO_BUF asb_buf name = { 0 };
    return asb_read_file(bundle_fd, "session", PATH_MAX, &name) >= 0 &&
           asb_streq(asb_buf_str(&name), session);
}

/* Its owner then finds the guest lost, and removes the folder itself. */
static bool end_sandbox(const char *parent, const char *id)
{
    char state[PATH_MAX];
    const char *const argv[] = { "runsc", "--root", state, "kill", id, "KILL", NULL };
    return asb_path_format(state, "%s/%s/state", parent, id) == 0 &&
           asb_command_run(&(asb_command){ .argv = argv }) == 0;
}

/* Version 0.1.0 ran runsc among the host's mounts, where a recent one leaves this behind. */
static void unmount_null_netns(const char *parent, const char *id)
{
    char path[PATH_MAX];
    if (asb_path_format(path, "%s/%s/state/null-netns", parent, id) == 0)
        umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
}

static int sweep_one(void *userdata, int parent_fd, const char *id, unsigned char type)
{
    (void)type;
    sweeping *state = userdata;
    const asb_sweep *sweep = state->sweep;
    ASB_AUTO_CLOSE int bundle_fd = open_folder(parent_fd, id);
    if (bundle_fd < 0 || (sweep->session && !is_in_session(bundle_fd, sweep->session)))
        return 0;

    bool stray = flock(bundle_fd, LOCK_EX | LOCK_NB) == 0;
    if (stray)
        unmount_null_netns(state->parent, id);
    if (stray ? asb_remove_tree(parent_fd, id) < 0
              : !sweep->session || !end_sandbox(state->parent, id))
        return 0;
    state->count++;
    char what[NAME_MAX + 32];
    snprintf(what, sizeof what, "gVisor sandbox %s", id);
    if (sweep->removed)
        sweep->removed(sweep->userdata, what);
    return 0;
}

/* Holding this keeps a sweep from seeing a folder that is made and not yet locked. */
static int lock_parent(const char *parent)
{
    ASB_AUTO_CLOSE int parent_fd = open_folder(AT_FDCWD, parent);
    while (parent_fd >= 0 && flock(parent_fd, LOCK_EX) < 0)
        if (errno != EINTR)
            return asb_errno();
    return ASB_TAKE(parent_fd, -1);
}

int asb_bundle_sweep(const asb_sweep *sweep, asb_error *err)
{
    char parent[PATH_MAX];
    if (asb_cache_dir("gvisor", parent, NULL) < 0)
        return 0;
    ASB_AUTO_CLOSE int parent_fd = lock_parent(parent);
    if (parent_fd < 0)
        return asb_fail_errno(err, parent_fd, "cannot lock '%s'", parent);
    sweeping state = { sweep, parent, 0 };
    asb_each_entry(parent_fd, sweep_one, &state);
    return state.count;
}

int asb_bundle_create(const asb_order *order, asb_bundle *bundle, asb_error *err)
{
    char parent[PATH_MAX];
    int r = asb_cache_dir("gvisor", parent, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int parent_fd = lock_parent(parent);
    if (parent_fd < 0)
        return asb_fail_errno(err, parent_fd, "cannot lock '%s'", parent);
    asb_each_entry(parent_fd, sweep_one, &(sweeping){ &(asb_sweep){ 0 }, parent, 0 });

    const char *session = order->spec->policy->session ?: "";
    if ((r = asb_path_format(bundle->path, "%s/%s", parent, order->id)) < 0 ||
        (r = asb_checked(mkdirat(parent_fd, order->id, 0700))) < 0 ||
        (r = bundle->dir_fd = open_folder(parent_fd, order->id)) < 0 ||
        (r = asb_checked(flock(bundle->dir_fd, LOCK_EX))) < 0 ||
        (r = asb_bundle_write(bundle, "session", session, strlen(session))) < 0)
        return asb_fail_errno(err, r, "cannot create a folder in '%s'", parent);
    return 0;
}

int asb_bundle_write(const asb_bundle *bundle, const char *name, const void *data, size_t size)
{
    ASB_AUTO_CLOSE int fd = asb_create_beneath(bundle->dir_fd, name, 0755);
    int r = fd < 0 ? fd : asb_checked(fchmod(fd, 0755));
    return r < 0 ? r : asb_write_all(fd, data, size);
}

void asb_bundle_remove(asb_bundle *bundle)
{
    if (bundle->dir_fd >= 0)
        asb_remove_tree(AT_FDCWD, bundle->path);
    asb_closep(&bundle->dir_fd);
}
