/* Building the sandbox's root from the plan's nodes, and leaving the host's behind. */
#include <fcntl.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"

/* The same on every architecture. <sys/mount.h> has them only lately, and clashes with the above.
 */
enum {
    NR_OPEN_TREE = 428,
    NR_MOVE_MOUNT,
    NR_FSOPEN,
    NR_FSCONFIG,
    NR_FSMOUNT,
    NR_OPENAT2 = 437,
    NR_MOUNT_SETATTR = 442,
    RECURSIVE = 0x8000,
    DETACH = 2,
};

#define SHARED_PLACE "/shared"

static const uint64_t harmless = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

static int set_attributes(int mount_fd, unsigned flags, struct mount_attr attributes)
{
    return asb_checked(syscall(NR_MOUNT_SETATTR, mount_fd, "", AT_EMPTY_PATH | flags, &attributes,
                               sizeof attributes));
}

static int clone_tree(int dir_fd, const char *path, struct mount_attr attributes)
{
    const unsigned flags = OPEN_TREE_CLONE | O_CLOEXEC | RECURSIVE | AT_EMPTY_PATH;
    ASB_AUTO_CLOSE int fd = asb_checked(syscall(NR_OPEN_TREE, dir_fd, path, flags));
    /* Private, or what the host mounts there later would appear inside, and writable. */
    attributes.propagation = MS_PRIVATE;
    int r = fd < 0 ? fd : set_attributes(fd, RECURSIVE, attributes);
    return r < 0 ? r : ASB_TAKE(fd, -1);
}

static struct mount_attr bind_attributes(const asb_node *node)
{
    return (struct mount_attr){
        .attr_set = MOUNT_ATTR_NOSUID | (node->flags & ASB_NODE_DEVICE ? 0 : MOUNT_ATTR_NODEV) |
                    (node->flags & ASB_NODE_WRITABLE ? 0 : MOUNT_ATTR_RDONLY),
    };
}

int launch_clone_source(const asb_node *node, int idmap_fd)
{
    struct mount_attr attributes = bind_attributes(node);
    if (idmap_fd >= 0) {
        attributes.attr_set |= MOUNT_ATTR_IDMAP;
        attributes.userns_fd = (uint64_t)idmap_fd;
    }
    if (!(node->flags & ASB_NODE_NO_LINKS))
        return clone_tree(AT_FDCWD, node->source, attributes);
    ASB_AUTO_CLOSE int fd = kernel_open_without_links(node->source);
    return fd < 0 ? fd : clone_tree(fd, "", attributes);
}

/* `options` holds names and values in turn, and ends with NULL. */
static int new_file_system(const char *type, const char *const *options, uint64_t attributes)
{
    ASB_AUTO_CLOSE int fd = asb_checked(syscall(NR_FSOPEN, type, FSOPEN_CLOEXEC));
    if (fd < 0)
        return fd;
    int r = asb_checked(syscall(NR_FSCONFIG, fd, FSCONFIG_SET_STRING, "source", type, 0));
    for (; r == 0 && *options; options += 2)
        r = asb_checked(syscall(NR_FSCONFIG, fd, FSCONFIG_SET_STRING, options[0], options[1], 0));
    if (r == 0)
        r = asb_checked(syscall(NR_FSCONFIG, fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
    return r < 0 ? r : asb_checked(syscall(NR_FSMOUNT, fd, FSMOUNT_CLOEXEC, attributes));
}

static int new_tmpfs(uint64_t size_bytes, uint32_t flags)
{
    char size[24], inodes[24];
    snprintf(size, sizeof size, "%llu", (unsigned long long)size_bytes);
    snprintf(inodes, sizeof inodes, "%llu", (unsigned long long)ASB_TMPFS_INODES(size_bytes));
    const char *const options[] = {
        "mode",
        flags & ASB_NODE_SHARED ? "1777" : "755",
        size_bytes ? "size" : NULL,
        size,
        "nr_inodes",
        inodes,
        NULL,
    };
    return new_file_system("tmpfs", options,
                           harmless | (flags & ASB_NODE_NOEXEC ? MOUNT_ATTR_NOEXEC : 0));
}

static int attach(int mount_fd, int target_fd)
{
    return asb_checked(syscall(NR_MOVE_MOUNT, mount_fd, "", target_fd, "",
                               MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

/* Links resolve as they will inside, so none in a mounted folder can lead a later mount outside. */
static int resolve(int root_fd, const char *path)
{
    const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
                                  .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
    int fd, tries = 0;
    do /* EAGAIN: something was renamed or mounted, anywhere, while it followed a ".." */
        fd = asb_checked(syscall(NR_OPENAT2, root_fd, *path ? path : "/", &how, sizeof how));
    while (fd == -EAGAIN && ++tries < 100);
    return fd;
}

static int find_or_make(int root_fd, const char *path, bool is_file);

static int open_parent(int root_fd, const char *path, const char **ret_name)
{
    char parent[PATH_MAX];
    const char *slash = strrchr(path, '/');
    *ret_name = slash + 1;
    int r = asb_path_format(parent, "%.*s", (int)(slash - path), path);
    return r < 0 ? r : find_or_make(root_fd, parent, false);
}

static int find_or_make(int root_fd, const char *path, bool is_file)
{
    int fd = resolve(root_fd, path);
    if (fd != -ENOENT)
        return fd;
    const char *name;
    ASB_AUTO_CLOSE int parent_fd = open_parent(root_fd, path, &name);
    if (parent_fd < 0)
        return parent_fd;
    if ((is_file ? mknodat(parent_fd, name, S_IFREG | 0644, 0) : mkdirat(parent_fd, name, 0755)) <
        0)
        return asb_errno();
    return asb_checked(openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

/* The folder that the last node went into, which is our working directory. Most share one. */
typedef struct {
    int root_fd;
    const char *path; /* NULL when it must be looked up again */
    size_t length;
} place;

static int enter_parent(place *at, const char *target, const char **ret_name)
{
    size_t length = (size_t)(strrchr(target, '/') - target);
    *ret_name = target + length + 1;
    if (at->path && at->length == length && memcmp(at->path, target, length) == 0)
        return 0;
    at->path = NULL;
    ASB_AUTO_CLOSE int fd = open_parent(at->root_fd, target, ret_name);
    if (fd < 0 || fchdir(fd) < 0)
        return fd < 0 ? fd : asb_errno();
    *at = (place){ at->root_fd, target, length };
    return 0;
}

static bool is_leaf(const asb_node *node)
{
    return node->kind == ASB_NODE_FILE || node->kind == ASB_NODE_SYMLINK;
}

static int make_leaf(place *at, const asb_node *node)
{
    const char *name;
    int r = enter_parent(at, node->target, &name);
    if (r < 0 || node->kind == ASB_NODE_SYMLINK)
        return r < 0 ? r : asb_checked(symlink(node->source, name));
    ASB_AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 ? asb_errno() : asb_write_all(fd, node->source, strlen(node->source));
}

/*
 * Half the work of a detached mount, which gets a namespace of its own. But it goes by name, so it
 * is only for an entry that is not a link and that nobody else can replace.
 */
static int bind_by_name(const char *source, const char *name, struct mount_attr attributes)
{
    if (syscall(SYS_mount, source, name, NULL, MS_BIND | MS_REC, NULL) < 0)
        return asb_errno();
    return asb_checked(syscall(NR_MOUNT_SETATTR, AT_FDCWD, name, RECURSIVE | AT_SYMLINK_NOFOLLOW,
                               &attributes, sizeof attributes));
}

/* The host's system folders go into new entries of our own tmpfs. -EEXIST: take the careful way. */
static int bind_system(place *at, const asb_node *node)
{
    const char *name;
    if (node->flags & ASB_NODE_CALLERS || *node->source != '/' ||
        enter_parent(at, node->target, &name) < 0 ||
        (node->flags & ASB_NODE_IS_FILE ? mknod(name, S_IFREG | 0644, 0) : mkdir(name, 0755)) < 0)
        return -EEXIST;
    return bind_by_name(node->source, name, bind_attributes(node));
}

static int cover(int root_fd, const asb_node *node)
{
    const struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID };
    ASB_AUTO_CLOSE int target_fd = resolve(root_fd, node->target), mount_fd = -1;
    struct stat info;
    if (target_fd < 0 || fstat(target_fd, &info) < 0)
        return target_fd == -ENOENT ? 0 : target_fd < 0 ? target_fd : asb_errno();
    if (node->kind == ASB_NODE_READONLY)
        mount_fd = clone_tree(target_fd, "", sealed);
    else if (S_ISDIR(info.st_mode))
        mount_fd = new_file_system("tmpfs", (const char *[]){ NULL }, harmless | MOUNT_ATTR_RDONLY);
    else
        mount_fd = clone_tree(AT_FDCWD, "/dev/null", sealed);
    int r = mount_fd < 0 ? mount_fd : attach(mount_fd, target_fd);
    asb_closep(&mount_fd);
    return r;
}

static int new_mount(const asb_node *node)
{
    static const char *const no_options[] = { NULL }, *const terminals[] = {
        "ptmxmode", "666", "mode", "620", "max", "128", NULL
    };
    if (node->kind == ASB_NODE_TMPFS)
        return new_tmpfs(node->size_bytes, node->flags);
    if (node->kind == ASB_NODE_PROC)
        return new_file_system("proc", no_options, harmless | MOUNT_ATTR_NOEXEC);
    if (node->kind == ASB_NODE_DEVPTS)
        return new_file_system("devpts", terminals, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    return launch_clone_source(node, -1);
}

/* `given_fd` is the mount when the keeper has made it, and otherwise negative. */
static int make_node(place *at, const asb_node *node, int given_fd)
{
    if (is_leaf(node))
        return make_leaf(at, node);
    int r = node->kind == ASB_NODE_BIND ? bind_system(at, node) : -EEXIST;
    if (r != -EEXIST)
        return r;
    const int root_fd = at->root_fd;
    at->path = NULL; /* a mount may be about to hide it */
    if (node->kind == ASB_NODE_MASK || node->kind == ASB_NODE_READONLY)
        return cover(root_fd, node);
    ASB_AUTO_CLOSE int target_fd =
        find_or_make(root_fd, node->target, node->flags & ASB_NODE_IS_FILE);
    if (target_fd < 0 || node->kind == ASB_NODE_DIR)
        return ASB_MIN(target_fd, 0);
    if (given_fd >= 0)
        return attach(given_fd, target_fd);
    ASB_AUTO_CLOSE int mount_fd = new_mount(node);
    return mount_fd < 0 ? mount_fd : attach(mount_fd, target_fd);
}

static int explain(const asb_node *node, int code, asb_error *err)
{
    if (node->kind == ASB_NODE_PROC)
        return launch_refuse(err, code, "mount a /proc for the sandbox");
    if (code == -EROFS)
        return asb_fail(
            err, code, "mount it at a path outside the read-only folders, such as /data",
            "cannot create '%s' inside the sandbox: its folder is read-only", node->target);
    if (node->kind == ASB_NODE_BIND)
        return asb_fail_errno(err, code, "cannot mount '%s' at '%s'", node->source, node->target);
    return asb_fail_errno(err, code, "cannot create '%s' inside the sandbox", node->target);
}

/* The new root goes on top of the old one, which paths without `..` still start from. */
static int begin_root(bool shared)
{
    ASB_AUTO_CLOSE int old_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (old_fd < 0 || syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int root_fd =
        shared ? clone_tree(AT_FDCWD, SHARED_PLACE, (struct mount_attr){ 0 }) : new_tmpfs(0, 0);
    int r = root_fd < 0 ? root_fd : attach(root_fd, old_fd);
    return r < 0 ? r : ASB_TAKE(root_fd, -1);
}

/* Unlike chroot, this leaves no mount of the host's in the namespace to find a way back to. */
static int switch_root(int root_fd)
{
    if (fchdir(root_fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        syscall(SYS_umount2, ".", DETACH) < 0 || chdir("/") < 0)
        return asb_errno();
    return 0;
}

static int seal(int root_fd)
{
    return set_attributes(root_fd, 0, (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY });
}

/* No sandbox can add an entry to a shared root. If one is missing, its own node will say so. */
static void leave_room(place *at, const asb_node *node)
{
    if (is_leaf(node)) {
        make_leaf(at, node);
    } else if (node->kind != ASB_NODE_MASK && node->kind != ASB_NODE_READONLY) {
        int fd = find_or_make(at->root_fd, node->target, node->flags & ASB_NODE_IS_FILE);
        asb_closep(&fd);
    }
}

static int build_shared(const asb_plan *plan, int root_fd, asb_error *err)
{
    place at = { .root_fd = root_fd };
    for (size_t i = 0; i < plan->root.fixed; i++) {
        int r = make_node(&at, &plan->root.nodes[i], -1);
        if (r < 0)
            return explain(&plan->root.nodes[i], r, err);
    }
    for (size_t i = plan->root.fixed; i < plan->root.count; i++)
        leave_room(&at, &plan->root.nodes[i]);
    return 0;
}

int launch_share_root(const asb_plan *plan, asb_error *err)
{
    /* A new /proc needs an old one in sight, and masks are made of /dev/null. */
    static const asb_node around[] = {
        { ASB_NODE_BIND, ASB_NODE_WRITABLE, 0, "/proc", "/proc" },
        { ASB_NODE_BIND, ASB_NODE_DEVICE | ASB_NODE_IS_FILE, 0, "/dev/null", "/dev/null" },
        { ASB_NODE_TMPFS, 0, 0, SHARED_PLACE, "" },
    };
    umask(0);
    ASB_AUTO_CLOSE int outer_fd = begin_root(false);
    place at = { .root_fd = outer_fd };
    int r = ASB_MIN(outer_fd, 0);
    for (size_t i = 0; i < ASB_COUNT(around) && r == 0; i++)
        r = make_node(&at, &around[i], -1);
    ASB_AUTO_CLOSE int root_fd = r < 0 ? r : resolve(outer_fd, SHARED_PLACE);
    if (root_fd < 0)
        return launch_refuse(err, root_fd, "mount a root to share");
    if ((r = build_shared(plan, root_fd, err)) < 0)
        return r;
    if ((r = seal(root_fd)) < 0 || (r = switch_root(outer_fd)) < 0)
        return launch_refuse(err, r, "seal the shared root");
    return 0;
}

int launch_enter_root(const asb_plan *plan, launch_source_fn *open_source, void *userdata,
                      asb_error *err)
{
    umask(0);
    const bool shared = plan->flags & ASB_PLAN_SHARED_ROOT;
    ASB_AUTO_CLOSE int root_fd = begin_root(shared);
    if (root_fd < 0)
        return launch_refuse(err, root_fd, "mount the sandbox's root");
    place at = { .root_fd = root_fd };
    for (uint32_t i = shared ? plan->root.fixed : 0; i < plan->root.count; i++) {
        const asb_node *node = &plan->root.nodes[i];
        bool by_keeper = node->flags & ASB_NODE_CALLERS && plan->flags & ASB_PLAN_PRIVILEGED;
        ASB_AUTO_CLOSE int given_fd = by_keeper ? open_source(userdata, i, err) : -1;
        /* Root in a container may not be allowed to mount outside the new namespace. */
        bool can_retry = given_fd == -EPERM && !(node->flags & ASB_NODE_WRITABLE);
        if (by_keeper && given_fd < 0 && !can_retry)
            return given_fd;
        int r = make_node(&at, node, given_fd);
        if (r < 0 && !(shared && r == -EEXIST && is_leaf(node)))
            return explain(node, r, err);
    }
    int r = plan->flags & ASB_PLAN_WRITABLE_ROOT ? 0 : seal(root_fd);
    if (r == 0)
        r = switch_root(root_fd);
    return r < 0 ? launch_refuse(err, r, "switch to the sandbox's root") : 0;
}
