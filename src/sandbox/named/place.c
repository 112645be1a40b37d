/* The folders and sockets of named sandboxes. */
#include "sandbox/named/place.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cache.h"
#include "base/path.h"
#include "sandbox/named/peer.h"

#define CACHE_NAME "boxes"
#define SOCKET_NAME "socket"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

int asb_place_check_name(const char *name, asb_error *err)
{
    const size_t length = strspn(name, NAME_LETTERS);
    if (isalnum((unsigned char)*name) && name[length] == '\0' && length <= ASB_BOX_NAME_MAX)
        return 0;
    return asb_usage(err,
                     "use up to 64 letters, digits, '.', '_' and '-', with a letter or digit first",
                     "'%.100s' cannot be a sandbox's name", name);
}

int asb_place_prepare(char ret_path[PATH_MAX], asb_error *err)
{
    return asb_cache_dir(CACHE_NAME, ret_path, err);
}

static int open_folder(int dir_fd, const char *name)
{
    return asb_checked(openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int open_all(void)
{
    char path[PATH_MAX];
    int r = asb_cache_path(CACHE_NAME, path);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int fd = open_folder(AT_FDCWD, path);
    if (fd >= 0 && !asb_cache_is_private(fd))
        return -EACCES;
    return ASB_TAKE(fd, -1);
}

/* Claims, releases and sweeps take turns, so none meets a folder that another is removing. */
static int lock_all(void)
{
    ASB_AUTO_CLOSE int fd = open_all();
    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

static int claim(const char *name)
{
    ASB_AUTO_CLOSE int all_fd = lock_all();
    if (all_fd < 0)
        return all_fd;
    if (mkdirat(all_fd, name, 0700) < 0 && errno != EEXIST)
        return asb_errno();
    ASB_AUTO_CLOSE int fd = open_folder(all_fd, name);
    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fchmod(fd, 0700) < 0)
        return asb_errno();
    unlinkat(fd, SOCKET_NAME, 0); /* that of a holder that was killed */
    return ASB_TAKE(fd, -1);
}

int asb_place_claim(const char *name, asb_error *err)
{
    const int fd = claim(name);
    if (fd == -EWOULDBLOCK)
        return asb_fail(err, -EEXIST,
                        "choose another name, or end it with `agent-sandbox box close`",
                        "a sandbox named '%s' is open already", name);
    if (fd < 0)
        return asb_fail_errno(err, fd, "cannot take the name '%s'", name);
    return fd;
}

/* By way of the folder's descriptor, since a cache's path may be longer than an address. */
static struct sockaddr_un address_in(int folder_fd)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder_fd);
    return address;
}

int asb_place_listen(int claim_fd, asb_error *err)
{
    const struct sockaddr_un address = address_in(claim_fd);
    ASB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(claim_fd, SOCKET_NAME, 0600, 0) < 0 || listen(fd, SOMAXCONN) < 0)
        return asb_fail(err, -errno, "set XDG_CACHE_HOME to a folder on a local disk",
                        "cannot create the sandbox's socket: %s", strerror(errno));
    return ASB_TAKE(fd, -1);
}

void asb_place_release(const char *name, int claim_fd)
{
    ASB_AUTO_CLOSE int all_fd = lock_all();
    struct stat ours, named;
    /* Somebody may have emptied the cache, and another holder have taken the name. */
    if (fstat(claim_fd, &ours) == 0 && fstatat(all_fd, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
        ours.st_ino == named.st_ino)
        asb_remove_tree(all_fd, name);
    close(claim_fd);
}

static int connect_to(const char *name, int patience_ms)
{
    ASB_AUTO_CLOSE int all_fd = open_all();
    if (all_fd < 0)
        return all_fd;
    ASB_AUTO_CLOSE int folder_fd = open_folder(all_fd, name);
    if (folder_fd < 0)
        return folder_fd;
    ASB_AUTO_CLOSE int fd = asb_checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return fd;
    asb_peer_set_patience(fd, patience_ms);
    const struct sockaddr_un address = address_in(folder_fd);
    if (TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)&address, sizeof address)) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

int asb_place_connect(const char *name, int patience_ms, asb_error *err)
{
    int r = asb_place_check_name(name, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int fd = connect_to(name, patience_ms);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return asb_fail(err, -ENOENT,
                        "it may have reached its lifetime; `agent-sandbox box list` shows those "
                        "that are open",
                        "there is no sandbox named '%s'", name);
    if (fd < 0)
        return asb_fail_errno(err, fd, "cannot reach the sandbox '%s'", name);
    /* A program with the cache in a writable mount could have put a socket of its own here. */
    if (!asb_peer_is_us(fd))
        return asb_refuse(err, -EACCES, NULL,
                          "'%s' is held by another user, or in another PID namespace", name);
    return ASB_TAKE(fd, -1);
}

static int add_name(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    if (asb_place_check_name(name, NULL) == 0)
        asb_strv_add(userdata, name);
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void asb_place_list(asb_strv *names)
{
    ASB_AUTO_CLOSE int all_fd = open_all();
    if (all_fd >= 0)
        asb_each_entry(all_fd, add_name, names);
    if (names->count > 0)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
}

int asb_place_sweep(const asb_sweep *sweep)
{
    ASB_AUTO_CLOSE int all_fd = lock_all();
    ASB_AUTO_STRV asb_strv names = { 0 };
    int count = 0;

    if (all_fd >= 0)
        asb_place_list(&names);
    for (size_t i = 0; i < names.count; i++) {
        ASB_AUTO_CLOSE int fd = open_folder(all_fd, names.items[i]);
        if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ||
            asb_remove_tree(all_fd, names.items[i]) < 0)
            continue;
        char what[ASB_BOX_NAME_MAX + 32];
        snprintf(what, sizeof what, "named sandbox %s", names.items[i]);
        sweep->removed(sweep->userdata, what);
        count++;
    }
    return count;
}
