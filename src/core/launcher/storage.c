/* The keeper's part in a sandbox's files: its folder on disk, and what it holds for the caller. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/launcher/launch.h"
#include "core/launcher/mount.h"

enum { CREATE_TRIES = 8 };

/* A sweep removes every folder that is not locked, so it may take this one before the lock. */
static int create_locked(const char *path)
{
    if (mkdir(path, 0700) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    if (flock(fd, LOCK_SH) < 0)
        return asb_errno();
    struct stat info;
    if (fstat(fd, &info) < 0)
        return asb_errno();
    if (info.st_nlink == 0)
        return -ENOENT;
    return ASB_TAKE(fd, -1);
}

/* The folder above is the caller's alone, so no other user reaches what the program writes. */
int launch_storage_create(launch_storage *storage, const asb_plan *plan, const asb_node *node,
                          asb_error *err)
{
    if (storage->path)
        return asb_fail(err, -EEXIST, NULL, "the sandbox has its storage already");
    int fd = -ENOENT;
    for (int tries = 0; fd == -ENOENT && tries < CREATE_TRIES; tries++)
        fd = create_locked(node->source);
    if (fd < 0)
        return asb_fail_errno(err, fd, "cannot create '%s'", node->source);
    storage->path = node->source;
    storage->lock_fd = fd;
    if (!(plan->flags & ASB_PLAN_PRIVILEGED))
        return LAUNCH_NOT_MOUNTED;

    if (plan->namespaces & CLONE_NEWUSER && fchown(fd, plan->host_uid, plan->host_gid) < 0)
        return asb_fail_errno(err, -errno, "cannot hand '%s' to the sandbox's user", node->source);
    const int mount_fd = mount_clone_source(node, -1);
    if (mount_fd < 0)
        return asb_refuse(err, mount_fd, "run as an ordinary user, or use --storage memory",
                          "cannot mount '%s': %s", node->source, strerror(-mount_fd));
    return mount_fd;
}

/* Each is taken once, which is before any program runs. So a program cannot choose the folder. */
void launch_storage_hold(launch_storage *storage, const asb_root *root, uint32_t index, int fd)
{
    if (index >= root->count || !(root->nodes[index].flags & ASB_NODE_HELD))
        return;
    int place = 0;
    for (uint32_t i = 0; i < index; i++)
        if (root->nodes[i].flags & ASB_NODE_HELD)
            place++;
    if (place >= ASB_HELD_MAX || storage->held >> place & 1)
        return;
    storage->held |= (uint64_t)1 << place;
    if (fd >= 0)
        dup3(fd, ASB_HELD_FD_BASE + place, O_CLOEXEC);
}

bool launch_storage_remove(launch_storage *storage)
{
    if (!storage->path)
        return true;
    const int r = asb_remove_tree(AT_FDCWD, storage->path);
    asb_closep(&storage->lock_fd);
    return r == 0;
}
