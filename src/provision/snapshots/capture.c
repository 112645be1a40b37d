/*
 * From a live upper layer to a stored one. The copy is the caller's, and is made only of what this
 * file creates: folders, files, links, FIFOs and whiteouts, with no setuid bit, and no extended
 * attribute but the two of overlayfs that are set here.
 */
#include "provision/snapshots/capture.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "base/path.h"
#include "core/plan/root.h"

#define LINKS "links"

typedef struct {
    asb_reading *reading;
    bool is_overlay; /* on a plain tmpfs, overlayfs's attributes are the program's forgeries */
    int links_fd;    /* the copy of each file that has several names, under its inode's number */
    uint64_t entries;
} capture;

static int copy_children(capture *c, const asb_tree_entry *from, int to_fd);

static int make_folder(int dir_fd, const char *name)
{
    if (mkdirat(dir_fd, name, 0700) < 0)
        return asb_errno();
    return asb_checked(openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int copy_folder(capture *c, const asb_tree_entry *from, int dir_fd, const char *name)
{
    const struct timespec times[] = { from->info.st_mtim, from->info.st_mtim };

    ASB_AUTO_CLOSE int fd = make_folder(dir_fd, name);
    if (fd < 0)
        return fd;
    if (c->is_overlay && asb_tree_entry_is_opaque(from) &&
        fsetxattr(fd, ASB_OPAQUE_XATTR, "y", 1, 0) < 0)
        return asb_errno();
    int r = copy_children(c, from, fd);
    if (r < 0)
        return r;
    /* Last: the mode may shut us out, and each new name moves the time. */
    if (futimens(fd, times) < 0)
        return asb_errno();
    return asb_checked(fchmod(fd, from->info.st_mode & (ACCESSPERMS | S_ISVTX)));
}

/* `apply` goes by this mark to tell a new file from one that the host has removed. */
static void mark_as_copied_up(int dir_fd, const char *name)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        fsetxattr(fd, ASB_ORIGIN_XATTR, "", 0, 0);
}

/* Hard links stay so, or a thousand names of one large file would fill the host's disk. */
static int copy_file(capture *c, const asb_tree_entry *from, int dir_fd, const char *name)
{
    const bool shared = from->info.st_nlink > 1;
    char inode[24];

    snprintf(inode, sizeof inode, "%ju", (uintmax_t)from->info.st_ino);
    if (shared && linkat(c->links_fd, inode, dir_fd, name, 0) == 0)
        return 0;
    int r = asb_tree_entry_copy(from, dir_fd, name, from->info.st_mode, &c->reading->budget_bytes);
    if (r < 0)
        return r;
    if (c->is_overlay && asb_tree_entry_was_copied_up(from))
        mark_as_copied_up(dir_fd, name);
    if (!shared)
        return 0;
    unlinkat(c->links_fd, inode, 0); /* an earlier copy may have all the links that it can take */
    return asb_checked(linkat(dir_fd, name, c->links_fd, inode, 0));
}

static int copy_entry(capture *c, int from_fd, int to_fd, const char *name)
{
    ASB_AUTO_ENTRY asb_tree_entry from = ASB_NO_ENTRY;

    int r = asb_tree_entry_open(from_fd, name, &from);
    if (r < 0 || from.fd < 0)
        return r;
    asb_tree_entry_loosen(&from);
    c->entries++;
    const mode_t mode = from.info.st_mode;
    if (S_ISDIR(mode))
        return copy_folder(c, &from, to_fd, name);
    if (S_ISREG(mode) || S_ISLNK(mode))
        return copy_file(c, &from, to_fd, name);
    if (S_ISFIFO(mode))
        return asb_checked(mkfifoat(to_fd, name, mode & ACCESSPERMS));
    /* A whiteout; or a socket, which is nothing without its process, but hides what lay there. */
    if (c->is_overlay)
        return asb_checked(mknodat(to_fd, name, S_IFCHR, 0));
    return 0;
}

static int copy_children(capture *c, const asb_tree_entry *from, int to_fd)
{
    ASB_AUTO_STRV asb_strv names = { 0 };

    int r = asb_tree_entry_list(from, &names);
    for (size_t i = 0; i < names.count && r == 0; i++) {
        r = asb_reading_enter(c->reading, names.items[i]);
        if (r == 0 && !asb_reading_at_mount(c->reading))
            r = copy_entry(c, from->fd, to_fd, names.items[i]);
        if (r == 0)
            asb_reading_leave(c->reading);
    }
    return r;
}

static int copy_top(capture *c, const asb_tree_entry *from, const asb_staging *staging)
{
    ASB_AUTO_CLOSE int links_fd = make_folder(staging->fd, LINKS);
    if (links_fd < 0)
        return links_fd;
    ASB_AUTO_CLOSE int fd = make_folder(staging->fd, "fs");
    if (fd < 0)
        return fd;
    if (fchmod(fd, 0755) < 0)
        return asb_errno();
    c->links_fd = links_fd;
    int r = copy_children(c, from, fd);
    if (r < 0)
        return r;
    return asb_remove_tree(staging->fd, LINKS);
}

int asb_capture(asb_reading *reading, const char *target, const asb_staging *staging,
                uint64_t *ret_bytes, asb_error *err)
{
    ASB_AUTO_ENTRY asb_tree_entry top = ASB_NO_ENTRY;
    capture c = { reading, asb_root_has_storage(asb_sandbox_spec(reading->sandbox)) };

    int r = asb_reading_open(reading, target, &top);
    const uint64_t budget_bytes = reading->budget_bytes;
    if (r == 0)
        r = copy_top(&c, &top, staging);
    r = asb_reading_conclude(reading, r, err);
    if (r < 0)
        return r;
    *ret_bytes = budget_bytes - reading->budget_bytes;
    return c.entries > 0;
}
