/* The kernel's mount calls, on descriptors. */
#include "core/launcher/mount.h"

#include <fcntl.h>
#include <stdio.h>

#include "core/guest/kernel.h"

/* The same on every architecture. <sys/mount.h> has them only lately, and it clashes with
 * <linux/mount.h>. */
enum {
    NR_OPEN_TREE = 428,
    NR_MOVE_MOUNT = 429,
    NR_FSOPEN = 430,
    NR_FSCONFIG = 431,
    NR_FSMOUNT = 432,
    NR_FSPICK = 433,
    NR_MOUNT_SETATTR = 442,
    MNT_DETACH = 2,
};
#ifndef AT_RECURSIVE
#define AT_RECURSIVE 0x8000
#endif

static int set_attributes(int dir_fd, const char *path, unsigned flags,
                          struct mount_attr attributes)
{
    return asb_checked(
        syscall(NR_MOUNT_SETATTR, dir_fd, path, flags, &attributes, sizeof attributes));
}

int mount_clone(int dir_fd, const char *path, struct mount_attr attributes)
{
    const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH;
    ASB_AUTO_CLOSE int fd = asb_checked(syscall(NR_OPEN_TREE, dir_fd, path, flags));
    if (fd < 0)
        return fd;
    /* Private, or what the host mounts there later would appear inside, and writable. */
    attributes.propagation = MS_PRIVATE;
    int r = set_attributes(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, attributes);
    if (r < 0)
        return r;
    return ASB_TAKE(fd, -1);
}

static struct mount_attr bind_attributes(const asb_node *node)
{
    struct mount_attr attributes = { .attr_set = MOUNT_ATTR_NOSUID };
    if (!(node->flags & ASB_NODE_DEVICE))
        attributes.attr_set |= MOUNT_ATTR_NODEV;
    if (!(node->flags & ASB_NODE_WRITABLE))
        attributes.attr_set |= MOUNT_ATTR_RDONLY;
    return attributes;
}

int mount_clone_source(const asb_node *node, int idmap_fd)
{
    struct mount_attr attributes = bind_attributes(node);
    if (idmap_fd >= 0) {
        attributes.attr_set |= MOUNT_ATTR_IDMAP;
        attributes.userns_fd = (uint64_t)idmap_fd;
    }
    if (!(node->flags & ASB_NODE_NO_LINKS))
        return mount_clone(AT_FDCWD, node->source, attributes);
    ASB_AUTO_CLOSE int source_fd = kernel_open_without_links(node->source);
    if (source_fd < 0)
        return source_fd;
    return mount_clone(source_fd, "", attributes);
}

static int set_option(int context_fd, const char *name, const char *value)
{
    return asb_checked(syscall(NR_FSCONFIG, context_fd, FSCONFIG_SET_STRING, name, value, 0));
}

int mount_new(const char *type, const char *const *options, uint64_t attributes)
{
    ASB_AUTO_CLOSE int context_fd = asb_checked(syscall(NR_FSOPEN, type, FSOPEN_CLOEXEC));
    if (context_fd < 0)
        return context_fd;
    int r = set_option(context_fd, "source", type);
    if (r < 0)
        return r;
    for (; *options; options += 2) {
        r = set_option(context_fd, options[0], options[1]);
        if (r < 0)
            return r;
    }
    if (syscall(NR_FSCONFIG, context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return asb_errno();
    return asb_checked(syscall(NR_FSMOUNT, context_fd, FSMOUNT_CLOEXEC, attributes));
}

int mount_new_tmpfs(uint64_t size_bytes, uint32_t node_flags)
{
    char size[24], inodes[24];
    snprintf(size, sizeof size, "%llu", (unsigned long long)size_bytes);
    snprintf(inodes, sizeof inodes, "%llu", (unsigned long long)ASB_TMPFS_INODES(size_bytes));
    const char *mode = node_flags & ASB_NODE_SHARED ? "1777" : "755";
    const char *const bounded[] = { "mode", mode, "size", size, "nr_inodes", inodes, NULL };
    const char *const unbounded[] = { "mode", mode, NULL };
    uint64_t attributes = MOUNT_HARMLESS;
    if (node_flags & ASB_NODE_NOEXEC)
        attributes |= MOUNT_ATTR_NOEXEC;
    return mount_new("tmpfs", size_bytes > 0 ? bounded : unbounded, attributes);
}

/* With mount(2), since fsconfig() takes no value past 255 bytes, and a root may have 127 layers. */
int mount_overlay(const char *name, const char *options, bool noexec)
{
    unsigned long flags = MS_NOSUID | MS_NODEV;
    if (noexec)
        flags |= MS_NOEXEC;
    return asb_checked(syscall(SYS_mount, "overlay", name, "overlay", flags, options));
}

int mount_attach(int mount_fd, int target_fd)
{
    return asb_checked(syscall(NR_MOVE_MOUNT, mount_fd, "", target_fd, "",
                               MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

int mount_over_root(int mount_fd)
{
    return asb_checked(
        syscall(NR_MOVE_MOUNT, mount_fd, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH));
}

int mount_bind_by_name(const asb_node *node, const char *name)
{
    if (syscall(SYS_mount, node->source, name, NULL, MS_BIND | MS_REC, NULL) < 0)
        return asb_errno();
    return set_attributes(AT_FDCWD, name, AT_RECURSIVE | AT_SYMLINK_NOFOLLOW,
                          bind_attributes(node));
}

int mount_seal(int mount_fd)
{
    return set_attributes(mount_fd, "", AT_EMPTY_PATH,
                          (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY });
}

/* Before it reconfigures a file system, even with no change, the kernel calls shrink_dcache_sb().
 */
int mount_drop_cached_entries(const char *path)
{
    ASB_AUTO_CLOSE int context_fd = asb_checked(syscall(NR_FSPICK, AT_FDCWD, path, FSPICK_CLOEXEC));
    if (context_fd < 0)
        return context_fd;
    return asb_checked(syscall(NR_FSCONFIG, context_fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0));
}

int mount_make_all_private(void)
{
    return asb_checked(syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

int mount_detach(int mount_fd)
{
    if (fchdir(mount_fd) < 0)
        return asb_errno();
    if (syscall(SYS_umount2, ".", MNT_DETACH) < 0)
        return asb_errno();
    return asb_checked(chdir("/"));
}

/* Unlike chroot(), this leaves no mount of the host's in the namespace to find a way back to. */
int mount_pivot(int root_fd)
{
    if (fchdir(root_fd) < 0)
        return asb_errno();
    /* With "." twice, the old root lands on top of the new one, and needs no folder there. */
    if (syscall(SYS_pivot_root, ".", ".") < 0)
        return asb_errno();
    if (syscall(SYS_umount2, ".", MNT_DETACH) < 0)
        return asb_errno();
    return asb_checked(chdir("/"));
}
