/* The caller's private folder for things that are built once. */
#include "base/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/path.h"

enum { LOCK_POLL_MS = 50, DEPTH_MAX = 64 };

int asb_cache_path(const char *name, char ret_path[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/')
        return asb_path_format(ret_path, "%s/agent-sandbox/%s", cache, name);
    if (home && *home == '/')
        return asb_path_format(ret_path, "%s/.cache/agent-sandbox/%s", home, name);
    return -ENOENT;
}

static bool is_private(const struct stat *info)
{
    return info->st_uid == geteuid() && !(info->st_mode & (S_IWGRP | S_IWOTH));
}

bool asb_cache_is_private(int dir_fd)
{
    struct stat info;
    return fstat(dir_fd, &info) == 0 && is_private(&info);
}

int asb_cache_dir(const char *name, char ret_path[PATH_MAX], asb_error *err)
{
    const char *const remedy = "set XDG_CACHE_HOME to a folder of your own";
    int r = asb_cache_path(name, ret_path);
    if (r == -ENOENT)
        return asb_fail(err, r, remedy, "there is no home folder to keep a cache in");
    struct stat info;
    if (r == 0)
        r = asb_mkdir_all(ret_path, 0700);
    if (r == 0)
        r = asb_checked(stat(ret_path, &info));
    if (r < 0)
        return asb_fail(err, r, remedy, "cannot create the cache '%s': %s", ret_path, strerror(-r));
    if (!is_private(&info))
        return asb_fail(err, -EPERM, remedy, "another user can write to the cache '%s'", ret_path);
    return 0;
}

int asb_cache_lock(const char *entry, int cancel_fd, void (*waiting)(const void *),
                   const void *userdata, asb_error *err)
{
    char path[PATH_MAX];
    int r = asb_path_format(path, "%s.lock", entry);
    ASB_AUTO_CLOSE int fd = r < 0 ? r : asb_checked(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));

    if (fd < 0)
        return asb_fail_errno(err, fd, "cannot create '%s.lock'", entry);
    for (bool told = false; flock(fd, LOCK_EX | LOCK_NB) < 0; told = true) {
        if (errno != EWOULDBLOCK)
            return asb_fail_errno(err, -errno, "cannot lock '%s'", path);
        if (!told && waiting)
            waiting(userdata);
        if (poll(&(struct pollfd){ .fd = cancel_fd, .events = POLLIN }, 1, LOCK_POLL_MS) > 0)
            return asb_cancelled(err);
    }
    return ASB_TAKE(fd, -1);
}

/* Sandboxes run as other users, whatever the caller's umask. The cache's own folder is private. */
static int make_readable(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    int depth = *(int *)userdata + 1;
    struct stat status;

    (void)type;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    if (S_ISREG(status.st_mode))
        return asb_checked(fchmodat(dir_fd, name, status.st_mode & S_IXUSR ? 0755 : 0644, 0));
    if (!S_ISDIR(status.st_mode) || depth > DEPTH_MAX)
        return -ELOOP;

    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0755) < 0)
        return asb_errno();
    return asb_each_entry(fd, make_readable, &depth);
}

/* The data reaches the disk before the name does, or a power cut could leave empty files. */
int asb_cache_publish(const char *staging, const char *name, const char *entry)
{
    ASB_AUTO_CLOSE int fd = open(staging, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    int r = fd < 0 ? asb_errno() : make_readable(&(int){ 0 }, fd, name, DT_DIR);
    if (r == 0 && (syncfs(fd) < 0 || renameat(fd, name, AT_FDCWD, entry) < 0))
        r = asb_errno();
    return r;
}
