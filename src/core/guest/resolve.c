/*
 * Resolving a program's path, one step at a time.
 *
 * The guest has the program's user, but three things more: capabilities; its own /proc/PID, which
 * holds the stream and the key, and which the kernel opens to it with no check; and, with Landlock,
 * the host's whole tree. So the capabilities are lowered for the call, and the kernel is never left
 * to follow a link or "..": each step is opened with O_NOFOLLOW from the one before it, and a link
 * is read as text. openat2() could do part of this, but gVisor lacks it.
 */
#include "core/guest/resolve.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/path.h"

enum {
    LINKS_MAX = 40,   /* the kernel's MAXSYMLINKS */
    STEPS_MAX = 8192, /* each ".." starts the walk again, so a path's length does not bound them */
};

int guest_rights_lower(const guest *g, guest_rights *ret)
{
    *ret = (guest_rights){ 0 };
    if (!guest_does(g, ASB_SETUP_DROP_CAPS)) /* commands have what the guest has */
        return 0;
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct sets[2] = { { 0 } };
    if (syscall(SYS_capget, &header, sets) < 0)
        return asb_errno();
    for (size_t i = 0; i < ASB_COUNT(sets); i++)
        ret->effective[i] = ASB_TAKE(sets[i].effective, 0);
    if (syscall(SYS_capset, &header, sets) < 0)
        return asb_errno();
    ret->lowered = true;
    return 0;
}

/* If this fails, the guest only has less: the next command that needs more is refused. */
void guest_rights_restore(guest_rights *rights)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct sets[2] = { { 0 } };
    if (!rights->lowered || syscall(SYS_capget, &header, sets) < 0)
        return;
    for (size_t i = 0; i < ASB_COUNT(sets); i++)
        sets[i].effective = rights->effective[i];
    syscall(SYS_capset, &header, sets);
}

/* The controls of `chaos` leave this flag out, and the kernel then follows every link itself. */
static int no_follow(const guest *g)
{
    return guest_does(g, ASB_SETUP_NAIVE_FILES) ? 0 : O_NOFOLLOW;
}

int guest_place_open(const guest *g, const guest_place *place, int flags)
{
    flags |= no_follow(g) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    return asb_checked(openat(place->dir_fd, place->name, flags));
}

static int open_folder(int dir_fd, const char *path)
{
    return asb_checked(openat(dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

int guest_open_own_folder(const guest *g, const char **path)
{
    if (**path != '/')
        return open_folder(g->work_fd, ".");
    const struct {
        const char *path;
        int fd;
    } folders[] = {
        { g->setup.workdir, g->work_fd },
        { "/tmp", g->tmp_fd },
    };
    for (size_t i = 0; i < ASB_COUNT(folders); i++) {
        const char *rest = asb_path_within(*path, folders[i].path);
        if (rest && folders[i].fd >= 0) {
            *path = rest;
            return open_folder(folders[i].fd, ".");
        }
    }
    return -EXDEV;
}

typedef struct {
    const guest *g;
    unsigned flags, links;
    bool named_tmp;      /* the caller's own path began with /tmp */
    int dir_fd;          /* the folder that the walk has reached */
    char done[PATH_MAX]; /* its path, free of links and dots; "" for the root */
    char rest[PATH_MAX]; /* the steps that remain */
} walk;

/* Goes on from the folder `start`, which is at `from_fd`. */
static int start_at(walk *w, int from_fd, const char *start, const char *rest)
{
    asb_closep(&w->dir_fd);
    w->dir_fd = open_folder(from_fd, start);
    if (w->dir_fd < 0)
        return w->dir_fd;
    return asb_path_format(w->rest, "%s", rest + strspn(rest, "/"));
}

/* With no root of its own, a sandbox's folders are the two in its scratch folder. */
static int start_in_scratch(walk *w, const char *path)
{
    const guest *g = w->g;
    int r = asb_path_format(w->done, "%s/tmp", g->scratch);
    if (r < 0)
        return r;
    /* No command can have swapped it for a link: Landlock gives none a right to its parent. */
    const char *rest = asb_path_within(path, w->done);
    if (rest)
        return start_at(w, AT_FDCWD, w->done, rest);

    /* A caller may say /tmp for the program's temporary folder. A program's link may not. */
    rest = asb_path_within(path, "/tmp");
    if (!rest || !w->named_tmp || asb_path_within(path, g->scratch))
        return -EXDEV;
    strcpy(w->done, "/tmp");
    return start_at(w, g->tmp_fd, ".", rest);
}

/* Starts the walk, or starts it again. A relative path is relative to the working directory. */
static int start(walk *w, const char *path)
{
    const guest *g = w->g;
    const char *in_workdir = *path == '/' ? asb_path_within(path, g->setup.workdir) : path;
    if (in_workdir) {
        int r = asb_path_format(w->done, "%s", g->setup.workdir);
        if (r < 0)
            return r;
        return start_at(w, g->work_fd, ".", in_workdir);
    }
    if (g->scratch)
        return start_in_scratch(w, path);
    *w->done = '\0';
    return start_at(w, AT_FDCWD, "/", path);
}

/* By name, since the kernel's ".." of a folder that was moved meanwhile could be anywhere. */
static int go_up(walk *w)
{
    char path[PATH_MAX];
    const char *slash = strrchr(w->done, '/');
    int parent_length = slash ? (int)(slash - w->done) : 0;
    int r = asb_path_format(path, "%.*s/%s", parent_length, w->done, w->rest);
    if (r < 0)
        return r;
    return start(w, path);
}

static int follow_link(walk *w, const char *name)
{
    if (++w->links > LINKS_MAX)
        return -ELOOP;
    char target[PATH_MAX] = "", path[PATH_MAX];
    if (readlinkat(w->dir_fd, name, target, sizeof target - 1) < 0)
        return asb_errno();
    int r = asb_path_format(path, "%s%s%s", target, *w->rest ? "/" : "", w->rest);
    if (r < 0)
        return r;
    if (*path == '/')
        return start(w, path);
    return asb_path_format(w->rest, "%s", path);
}

/* Every magic link is in /proc, and all that belongs to a process there is under a number. */
static int refuse_processes(const walk *w, const char *name, const struct stat *info)
{
    if (!S_ISLNK(info->st_mode) && !isdigit((unsigned char)*name))
        return 0;
    struct statfs system;
    if (fstatfs(w->dir_fd, &system) < 0)
        return asb_errno();
    return system.f_type == PROC_SUPER_MAGIC ? -EACCES : 0;
}

/* Takes `fd`, which is the folder `name`. */
static int go_down(walk *w, const char *name, int fd)
{
    asb_closep(&w->dir_fd);
    w->dir_fd = fd;
    size_t length = strlen(w->done);
    if (length + strlen(name) + 2 > sizeof w->done)
        return -ENAMETOOLONG;
    stpcpy(stpcpy(w->done + length, "/"), name);
    return 0;
}

/* Moves the next step from `rest` to `name`. With none left, that is ".". */
static int take_name(walk *w, char name[NAME_MAX + 1])
{
    size_t length = strcspn(w->rest, "/");
    if (length > NAME_MAX)
        return -ENAMETOOLONG;
    memcpy(name, w->rest, length);
    name[length] = '\0';
    if (length == 0)
        strcpy(name, ".");
    const char *rest = w->rest + length + strspn(w->rest + length, "/");
    memmove(w->rest, rest, strlen(rest) + 1);
    return 0;
}

static int open_step(const walk *w, const char *name, bool make)
{
    const int flags = O_PATH | O_CLOEXEC | no_follow(w->g);
    int fd = asb_checked(openat(w->dir_fd, name, flags));
    if (fd != -ENOENT || !make)
        return fd;
    if (mkdirat(w->dir_fd, name, 0755) < 0 && errno != EEXIST)
        return asb_errno();
    return asb_checked(openat(w->dir_fd, name, flags));
}

enum { ARRIVED = 1 };

static int take_step(walk *w, char name[NAME_MAX + 1])
{
    int r = take_name(w, name);
    if (r < 0)
        return r;
    const bool last = *w->rest == '\0';
    if (asb_streq(name, ".."))
        return go_up(w);
    if (asb_streq(name, "."))
        return last ? ARRIVED : 0;
    if (last && !(w->flags & GUEST_FOLLOW_LAST))
        return ARRIVED;

    ASB_AUTO_CLOSE int fd = open_step(w, name, !last && w->flags & GUEST_MAKE_PARENTS);
    if (fd == -ENOENT && last)
        return ARRIVED;
    if (fd < 0)
        return fd;
    struct stat info;
    if (fstat(fd, &info) < 0)
        return asb_errno();
    r = refuse_processes(w, name, &info);
    if (r < 0)
        return r;
    if (S_ISLNK(info.st_mode))
        return follow_link(w, name);
    if (last)
        return ARRIVED;
    if (!S_ISDIR(info.st_mode))
        return -ENOTDIR;
    return go_down(w, name, ASB_TAKE(fd, -1));
}

int guest_resolve(const guest *g, const char *path, unsigned flags, guest_place *ret)
{
    walk w = { .g = g, .flags = flags, .dir_fd = -1 };
    w.named_tmp = asb_path_within(path, "/tmp") && !asb_path_within(path, g->setup.workdir);
    int r = start(&w, path);
    for (unsigned steps = 0; r == 0; steps++)
        r = steps < STEPS_MAX ? take_step(&w, ret->name) : -ELOOP;
    if (r < 0) {
        asb_closep(&w.dir_fd);
        return r;
    }
    ret->dir_fd = w.dir_fd;
    return 0;
}
