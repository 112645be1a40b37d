/* Folders for work in progress. Each is locked by its worker, so an unlocked one is a stray. */
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "provision/store/store.h"

enum { LOCK_POLL_MS = 50 };

/* -EAGAIN while another has it. -ENOENT when it was removed before the lock was ours. */
static int try_lock(int dir_fd, const char *path)
{
    struct stat locked, named;

    ASB_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return asb_errno();
    if (fstat(fd, &locked) < 0 || fstatat(dir_fd, path, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    if (locked.st_ino != named.st_ino)
        return -ENOENT;
    return ASB_TAKE(fd, -1);
}

static int make_and_lock(const char *path, int cancel_fd)
{
    for (;;) {
        if (mkdir(path, 0700) < 0 && errno != EEXIST)
            return asb_errno();
        int fd = try_lock(AT_FDCWD, path);
        if (fd != -EAGAIN && fd != -ENOENT)
            return fd;
        struct pollfd cancel = { .fd = cancel_fd, .events = POLLIN };
        if (poll(&cancel, 1, LOCK_POLL_MS) > 0)
            return -ECANCELED;
    }
}

int asb_staging_open(const asb_store *store, const char *name, int cancel_fd, asb_staging *ret,
                     asb_error *err)
{
    ASB_AUTO_STAGING asb_staging staging = ASB_STAGING_CLOSED;
    char attempt[17], locked[PATH_MAX];

    int r = asb_random_hex(attempt, sizeof attempt);
    if (r == 0)
        r = asb_path_format(locked, "%s/staging/%s", store->path, name ? name : attempt);
    /* A folder for each attempt: the sandbox of one that was killed may still be writing to its. */
    if (r == 0)
        r = asb_path_format(staging.path, "%s/%s", locked, attempt);
    if (r == 0)
        r = staging.lock_fd = make_and_lock(locked, cancel_fd);
    if (r == -ECANCELED)
        return asb_cancelled(err);
    if (r >= 0)
        r = asb_checked(mkdir(staging.path, 0700));
    if (r == 0)
        r = staging.fd = asb_checked(open(staging.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (r < 0)
        return asb_fail_errno(err, r, "cannot create a folder in '%s/staging'", store->path);
    *ret = ASB_TAKE(staging, ASB_STAGING_CLOSED);
    return 0;
}

void asb_staging_close(asb_staging *staging)
{
    asb_closep(&staging->fd);
    if (staging->lock_fd < 0)
        return;
    *strrchr(staging->path, '/') = '\0';
    asb_remove_tree(AT_FDCWD, staging->path);
    asb_closep(&staging->lock_fd);
}

static int remove_if_stray(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    int *removed = userdata;

    (void)type;
    ASB_AUTO_CLOSE int lock_fd = try_lock(dir_fd, name);
    if (lock_fd >= 0 && asb_remove_tree(dir_fd, name) == 0)
        (*removed)++;
    return 0;
}

int asb_staging_sweep(const asb_store *store)
{
    int removed = 0;

    ASB_AUTO_CLOSE int fd = openat(store->fd, "staging", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        asb_each_entry(fd, remove_if_stray, &removed);
    return removed;
}
