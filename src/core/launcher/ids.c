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

static bool setting_is(const char *path, const char *value)
{
    char text[32];
    return asb_read_text(AT_FDCWD, path, text, sizeof text) > 0 && asb_streq(text, value);
}

static const char *remedy(int code)
{
    if (code == -ENOMEM || code == -EAGAIN || code == -EMFILE || code == -ENFILE)
        return "the host is short of memory, processes or descriptors; run fewer sandboxes at once";
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return "AppArmor restricts user namespaces here: run `sudo agent-sandbox doctor --fix`, or "
               "use the weaker --backend landlock";
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "user namespaces are off: run `sudo sysctl kernel.unprivileged_userns_clone=1`, or "
               "use the weaker --backend landlock";
    if (code == -ENOSPC)
        return "user namespaces are off or used up: run `sudo sysctl "
               "user.max_user_namespaces=15000`, or use the weaker --backend landlock";
    if (code == -ENOSYS)
        return "the native back end needs Linux 5.14 or later, and no filter on its system calls; "
               "try --backend docker, or the weaker --backend landlock";
    return "this host or container forbids user namespaces: see `agent-sandbox doctor`, or use the "
           "weaker --backend landlock";
}

int launch_refuse(asb_error *err, int code, const char *what)
{
    return asb_refuse(err, code, remedy(code), "cannot %s: %s", what, strerror(-code));
}

static int open_process(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    return asb_checked(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

static int write_maps(int process_fd, uint32_t uid, uint32_t gid, const asb_plan *plan)
{
    int r = asb_write_text(process_fd, "uid_map", "%u %u 1\n", uid, plan->host_uid);
    /* Without privilege the kernel insists: leaving a group could lift a ban on that group. */
    if (r == 0 && !(plan->flags & ASB_PLAN_PRIVILEGED))
        r = asb_write_text(process_fd, "setgroups", "deny");
    return r < 0 ? r : asb_write_text(process_fd, "gid_map", "%u %u 1\n", gid, plan->host_gid);
}

int launch_map_ids(const asb_plan *plan, pid_t init, asb_error *err)
{
    ASB_AUTO_CLOSE int process_fd = open_process(init);
    int r = process_fd < 0 ? process_fd : write_maps(process_fd, plan->uid, plan->gid, plan);
    return r < 0 ? launch_refuse(err, r, "map the sandbox's user") : 0;
}

/* A user namespace that maps a file's owner to the sandbox's user, for an id-mapped mount. */
static int open_idmap(const asb_plan *plan, const struct stat *owner)
{
    pid_t holder = kernel_fork_with(CLONE_NEWUSER);
    if (holder < 0)
        return holder;
    if (holder == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
        sleep(60);
        _exit(0);
    }
    ASB_AUTO_CLOSE int process_fd = open_process(holder);
    int r =
        process_fd < 0 ? process_fd : write_maps(process_fd, owner->st_uid, owner->st_gid, plan);
    if (r == 0)
        r = asb_checked(openat(process_fd, "ns/user", O_RDONLY | O_CLOEXEC));
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return r;
}

int launch_open_source(const asb_plan *plan, const asb_node *node, asb_error *err)
{
    int r;
    struct stat owner;
    if (node->flags & ASB_NODE_AS_OWNER && plan->namespaces & CLONE_NEWUSER) {
        ASB_AUTO_CLOSE int idmap_fd =
            stat(node->source, &owner) < 0 ? asb_errno() : open_idmap(plan, &owner);
        r = idmap_fd < 0 ? idmap_fd : launch_clone_source(node, idmap_fd);
        if (r >= 0)
            return r;
        /* What the program wrote would belong to a stranger. Reading just gets less than it might.
         */
        if (node->flags & ASB_NODE_WRITABLE)
            return asb_refuse(
                err, r,
                "for root, a writable mount needs a file system with id-mapped mounts "
                "(ext4, xfs, btrfs); run as an ordinary user, or use --file-out",
                "cannot mount '%s' for writing: %s", node->source, strerror(-r));
    }
    r = launch_clone_source(node, -1);
    return r < 0 ? asb_fail_errno(err, r, "cannot mount '%s'", node->source) : r;
}
