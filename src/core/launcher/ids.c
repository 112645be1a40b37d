/* Who the sandbox's user is on the host, and how the caller's files look to it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"
#include "core/launcher/mount.h"

/* `child` has not been reaped, so its pid cannot have passed to another process. */
static int open_process(pid_t child)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", child);
    return asb_checked(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/* Maps one user and one group of the child's user namespace to the plan's host ids. */
static int write_maps(int process_fd, uint32_t uid, uint32_t gid, const asb_plan *plan)
{
    int r = asb_write_text(process_fd, "uid_map", "%u %u 1\n", uid, plan->host_uid);
    if (r < 0)
        return r;
    /* Without CAP_SETGID the kernel takes no gid_map before this: leaving a group with setgroups()
     * could lift a ban on that group. */
    if (!(plan->flags & ASB_PLAN_PRIVILEGED)) {
        r = asb_write_text(process_fd, "setgroups", "deny");
        if (r < 0)
            return r;
    }
    return asb_write_text(process_fd, "gid_map", "%u %u 1\n", gid, plan->host_gid);
}

int launch_map_ids(const asb_plan *plan, pid_t init, asb_error *err)
{
    ASB_AUTO_CLOSE int process_fd = open_process(init);
    if (process_fd < 0)
        return launch_refuse(err, process_fd, "map the sandbox's user");
    int r = write_maps(process_fd, plan->uid, plan->gid, plan);
    if (r < 0)
        return launch_refuse(err, r, "map the sandbox's user");
    return 0;
}

static int map_and_open_namespace(pid_t holder, const asb_plan *plan, const struct stat *owner)
{
    ASB_AUTO_CLOSE int process_fd = open_process(holder);
    if (process_fd < 0)
        return process_fd;
    int r = write_maps(process_fd, owner->st_uid, owner->st_gid, plan);
    if (r < 0)
        return r;
    return asb_checked(openat(process_fd, "ns/user", O_RDONLY | O_CLOEXEC));
}

/* A user namespace that maps a file's owner to the sandbox's user, for MOUNT_ATTR_IDMAP. */
static int open_idmap(const asb_plan *plan, const struct stat *owner)
{
    const pid_t holder = kernel_fork_with(CLONE_NEWUSER);
    if (holder < 0)
        return holder;
    if (holder == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
        sleep(60); /* not for ever, in case the keeper died before the line above */
        _exit(EXIT_SUCCESS);
    }
    const int namespace_fd = map_and_open_namespace(holder, plan, owner);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return namespace_fd;
}

static int clone_as_owner(const asb_plan *plan, const asb_node *node)
{
    /* The last is kept: an image's layers have one owner, and each namespace takes a fork. */
    static struct {
        int fd;
        uid_t uid;
        gid_t gid;
    } idmap = { .fd = -1 };
    struct stat owner;
    if (stat(node->source, &owner) < 0)
        return asb_errno();
    if (idmap.fd < 0 || idmap.uid != owner.st_uid || idmap.gid != owner.st_gid) {
        asb_closep(&idmap.fd);
        idmap.fd = open_idmap(plan, &owner);
        idmap.uid = owner.st_uid;
        idmap.gid = owner.st_gid;
    }
    if (idmap.fd < 0)
        return idmap.fd;
    return mount_clone_source(node, idmap.fd);
}

int launch_open_source(const asb_plan *plan, const asb_node *node, asb_error *err)
{
    if (node->flags & ASB_NODE_AS_OWNER && plan->namespaces & CLONE_NEWUSER) {
        const int mapped_fd = clone_as_owner(plan, node);
        if (mapped_fd >= 0)
            return mapped_fd;
        /* With no id map, what the program wrote would belong to a stranger. A read-only mount can
         * do without: the program only reads less than it might. */
        if (node->kind == ASB_NODE_LAYER)
            return asb_refuse(err, mapped_fd,
                              "for root, a layer needs a file system with id-mapped mounts "
                              "(ext4, xfs, btrfs); run as an ordinary user",
                              "cannot mount '%s' as a layer: %s", node->source,
                              strerror(-mapped_fd));
        if (node->flags & ASB_NODE_WRITABLE)
            return asb_refuse(
                err, mapped_fd,
                "for root, a writable mount needs a file system with id-mapped mounts "
                "(ext4, xfs, btrfs); run as an ordinary user, or use --file-out",
                "cannot mount '%s' for writing: %s", node->source, strerror(-mapped_fd));
    }
    const int mount_fd = mount_clone_source(node, -1);
    if (mount_fd < 0)
        return asb_fail_errno(err, mount_fd, "cannot mount '%s'", node->source);
    return mount_fd;
}
