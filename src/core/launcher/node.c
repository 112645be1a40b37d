/* Making one of the plan's nodes in a root that is being built. */
#include "core/launcher/node.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"
#include "core/launcher/mount.h"

/* With RESOLVE_IN_ROOT, no link in a mounted folder can lead a later mount outside the root. */
int node_resolve(int root_fd, const char *path)
{
    if (!*path)
        path = "/";
    return asb_open_resolving(root_fd, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

/* Neither call follows a link at `name`: both give EEXIST. */
static int make_entry(int dir_fd, const char *name, bool is_file)
{
    if (is_file)
        return asb_checked(mknodat(dir_fd, name, S_IFREG | 0644, 0));
    return asb_checked(mkdirat(dir_fd, name, 0755));
}

static const char *last_step(const char *path)
{
    return strrchr(path, '/') + 1;
}

static int find_or_make(int root_fd, const char *path, bool is_file);

static int open_parent(int root_fd, const char *path)
{
    char parent[PATH_MAX];
    int r = asb_path_format(parent, "%.*s", (int)(last_step(path) - 1 - path), path);
    if (r < 0)
        return r;
    return find_or_make(root_fd, parent, false);
}

static int find_or_make(int root_fd, const char *path, bool is_file)
{
    const int found_fd = node_resolve(root_fd, path);
    if (found_fd != -ENOENT)
        return found_fd;
    ASB_AUTO_CLOSE int parent_fd = open_parent(root_fd, path);
    if (parent_fd < 0)
        return parent_fd;
    int r = make_entry(parent_fd, last_step(path), is_file);
    if (r < 0)
        return r;
    return asb_checked(openat(parent_fd, last_step(path), O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

static int enter_parent(node_place *at, const char *target)
{
    const size_t length = (size_t)(last_step(target) - 1 - target);
    if (at->path && at->length == length && memcmp(at->path, target, length) == 0)
        return 0;
    at->path = NULL;
    ASB_AUTO_CLOSE int parent_fd = open_parent(at->root_fd, target);
    if (parent_fd < 0)
        return parent_fd;
    if (fchdir(parent_fd) < 0)
        return asb_errno();
    at->path = target;
    at->length = length;
    return 0;
}

bool node_is_leaf(const asb_node *node)
{
    return node->kind == ASB_NODE_FILE || node->kind == ASB_NODE_SYMLINK;
}

static bool is_cover(const asb_node *node)
{
    return node->kind == ASB_NODE_MASK || node->kind == ASB_NODE_READONLY;
}

/* A layer chose what is there. What is not a regular file is left as it is. */
static int append_once(const char *name, const char *text)
{
    ASB_AUTO_CLOSE int fd =
        open(name, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    if (fd < 0)
        return 0;
    ASB_AUTO_BUF asb_buf old = { 0 };
    if (asb_read_all(fd, ASB_MIB, &old) < 0 || strstr(asb_buf_str(&old), text))
        return 0;
    if (old.size > 0 && old.data[old.size - 1] != '\n') {
        int r = asb_write_all(fd, "\n", 1);
        if (r < 0)
            return r;
    }
    return asb_write_all(fd, text, strlen(text));
}

static int make_leaf(node_place *at, const asb_node *node)
{
    int r = enter_parent(at, node->target);
    if (r < 0)
        return r;
    const char *name = last_step(node->target);
    if (node->kind == ASB_NODE_SYMLINK)
        return asb_checked(symlink(node->source, name));
    if (node->flags & ASB_NODE_APPEND)
        return append_once(name, node->source);
    ASB_AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return asb_errno();
    return asb_write_all(fd, node->source, strlen(node->source));
}

/*
 * The host's system folders go on new entries of our own tmpfs, where mount_bind_by_name() is safe.
 * Makes such an entry in the working directory, if this node can have one.
 */
static bool make_system_entry(node_place *at, const asb_node *node)
{
    if (node->kind != ASB_NODE_BIND || node->flags & ASB_NODE_CALLERS || *node->source != '/')
        return false;
    if (enter_parent(at, node->target) < 0)
        return false;
    return make_entry(AT_FDCWD, last_step(node->target), node->flags & ASB_NODE_IS_FILE) == 0;
}

/* The mount that makes `target_fd` read-only, or hides it. */
static int new_cover(const asb_node *node, int target_fd)
{
    const struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID };
    if (node->kind == ASB_NODE_READONLY)
        return mount_clone(target_fd, "", sealed);
    struct stat info;
    if (fstat(target_fd, &info) < 0)
        return asb_errno();
    if (S_ISDIR(info.st_mode))
        return mount_new("tmpfs", (const char *[]){ NULL }, MOUNT_HARMLESS | MOUNT_ATTR_RDONLY);
    return mount_clone(AT_FDCWD, "/dev/null", sealed);
}

static int cover(int root_fd, const asb_node *node)
{
    ASB_AUTO_CLOSE int target_fd = node_resolve(root_fd, node->target);
    if (target_fd == -ENOENT)
        return 0;
    if (target_fd < 0)
        return target_fd;
    ASB_AUTO_CLOSE int mount_fd = new_cover(node, target_fd);
    if (mount_fd < 0)
        return mount_fd;
    return mount_attach(mount_fd, target_fd);
}

static int new_mount(const asb_node *node)
{
    static const char *const no_options[] = { NULL };
    static const char *const terminals[] = { "ptmxmode", "666", "mode", "620", "max", "128", NULL };
    switch (node->kind) {
    case ASB_NODE_TMPFS:
        return mount_new_tmpfs(node->size_bytes, node->flags);
    case ASB_NODE_PROC:
        return mount_new("proc", no_options, MOUNT_HARMLESS | MOUNT_ATTR_NOEXEC);
    case ASB_NODE_DEVPTS:
        return mount_new("devpts", terminals, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    default:
        return mount_clone_source(node, -1);
    }
}

/* Whether `path` is a folder of the root's own file system, with no link or mount on the way. */
static bool is_uncovered(int root_fd, const char *path)
{
    const uint64_t resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV;
    ASB_AUTO_CLOSE int fd = asb_open_resolving(root_fd, path, O_PATH, resolve);
    return fd >= 0;
}

/* A lookup that starts at `beneath_fd` stays in that folder, though a mount now hides it. */
static int show_from_beneath(int beneath_fd, const char *name, int mount_fd, const char *place)
{
    const struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_HARMLESS };
    ASB_AUTO_CLOSE int file_fd = mount_clone(beneath_fd, name, sealed);
    if (file_fd < 0)
        return file_fd;
    ASB_AUTO_CLOSE int place_fd = openat(mount_fd, place, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (place_fd < 0)
        return asb_errno();
    return mount_attach(file_fd, place_fd);
}

/* Each name is one step, since a layer's link on a longer way would lead to the host's files. */
static int show_own_files(int beneath_fd, int mount_fd, const asb_node *node)
{
    if (node->flags & ASB_NODE_BOOT_ID) {
        int r = show_from_beneath(beneath_fd, "boot_id", mount_fd, "sys/kernel/random/boot_id");
        if (r < 0)
            return r;
    }
    if (*node->source)
        return show_from_beneath(beneath_fd, node->source, mount_fd, node->source);
    return 0;
}

/* The layers are named by descriptor, since the mount table shows an overlay's options. */
static int underlay(int root_fd, const asb_node *node)
{
    ASB_AUTO_CLOSE int target_fd = find_or_make(root_fd, node->target, false);
    if (target_fd < 0)
        return target_fd;
    ASB_AUTO_CLOSE int source_fd = open(node->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source_fd < 0)
        return asb_errno();
    if (chdir("/proc/self/fd") < 0)
        return asb_errno();
    char layers[32];
    snprintf(layers, sizeof layers, "%d:%d", target_fd, source_fd);
    const char *const options[] = { "lowerdir", layers, NULL };
    ASB_AUTO_CLOSE int mount_fd = mount_new("overlay", options, MOUNT_HARMLESS | MOUNT_ATTR_RDONLY);
    if (mount_fd < 0)
        return mount_fd;
    return mount_attach(mount_fd, target_fd);
}

/* unlink() follows no link, and refuses a folder, which then is used as it is. */
static int clear_place(node_place *at, const asb_node *node)
{
    int r = enter_parent(at, node->target);
    if (r < 0)
        return r;
    if (unlink(last_step(node->target)) < 0 && errno != ENOENT && errno != EISDIR)
        return asb_errno();
    return 0;
}

int node_make(node_place *at, const asb_node *node, int given_fd)
{
    if (node->flags & ASB_NODE_REPLACE) {
        int r = clear_place(at, node);
        if (r < 0)
            return r;
    }
    if (node_is_leaf(node))
        return make_leaf(at, node);
    if (make_system_entry(at, node))
        return mount_bind_by_name(node, last_step(node->target));

    at->path = NULL; /* a mount may be about to hide it */
    if (is_cover(node))
        return cover(at->root_fd, node);
    if (node->kind == ASB_NODE_UNDERLAY)
        return underlay(at->root_fd, node);
    ASB_AUTO_CLOSE int target_fd =
        find_or_make(at->root_fd, node->target, node->flags & ASB_NODE_IS_FILE);
    if (target_fd < 0)
        return target_fd;
    if (node->kind == ASB_NODE_DIR)
        return 0;
    if (given_fd >= 0)
        return mount_attach(given_fd, target_fd);
    ASB_AUTO_CLOSE int mount_fd = new_mount(node);
    if (mount_fd < 0)
        return mount_fd;
    /* An image's link can lead a --mount there, and then the files beneath are the host's. */
    const bool has_own_files =
        node->kind == ASB_NODE_PROC && is_uncovered(at->root_fd, node->target);
    int r = mount_attach(mount_fd, target_fd);
    if (r < 0)
        return r;
    if (has_own_files)
        return show_own_files(target_fd, mount_fd, node);
    return 0;
}

int node_explain(const asb_node *node, int code, asb_error *err)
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
