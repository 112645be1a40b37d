/* Where the copy of /etc is kept, and when it is brought up to date. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cache.h"
#include "base/io.h"
#include "base/path.h"
#include "core/policy/reach.h"
#include "provision/etc/etc.h"

#define DPKG_STATUS "/var/lib/dpkg/status"
#define UCF_HASHES "/var/lib/ucf/hashfile"
#define STAMP "stamp"

/* Root's sandboxes run as other users, who could not enter a cache in root's home. */
#define ROOTS_CACHE "/var/cache/agent-sandbox"

enum {
    TRUSTED_S = 3600,         /* an edit that changes none of the signs below shows this late */
    ABANDONED_S = 31 * 86400, /* longer than any sandbox lives */
};

/* What a package manager, update-alternatives and update-ca-certificates each leave their mark on.
 */
static void read_signs(asb_buf *out)
{
    static const char *const signs[] = { "/etc", DPKG_STATUS, "/etc/alternatives",
                                         "/etc/ssl/certs" };
    for (size_t i = 0; i < ASB_COUNT(signs); i++) {
        struct stat info = { 0 };
        stat(signs[i], &info);
        asb_buf_printf(out, "%lld.%ld ", (long long)info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
    }
}

/* Nothing is synced to disk, so a stamp from before the last boot says nothing. */
static bool is_fresh(const char *stamp_path, const asb_buf *signs)
{
    char text[256];
    struct stat info;
    struct timespec uptime;
    if (stat(stamp_path, &info) < 0 || info.st_uid != geteuid())
        return false;
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    const time_t age_s = time(NULL) - info.st_mtime;
    if (age_s < -1 || age_s >= TRUSTED_S || age_s >= uptime.tv_sec)
        return false;
    return asb_read_text(AT_FDCWD, stamp_path, text, sizeof text) > 0 &&
           asb_streq(text, asb_buf_str(signs));
}

static int open_own_folder(int dir_fd, const char *path)
{
    const bool made = mkdirat(dir_fd, path, 0755) == 0;
    ASB_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    if (made && fchmod(fd, 0755) < 0)
        return asb_errno();
    if (!asb_cache_is_private(fd))
        return -EPERM;
    return ASB_TAKE(fd, -1);
}

static int open_base(void)
{
    if (geteuid() == 0) {
        ASB_AUTO_CLOSE int cache_fd = open_own_folder(AT_FDCWD, ROOTS_CACHE);
        if (cache_fd < 0)
            return cache_fd;
        return open_own_folder(cache_fd, "etc");
    }
    char base[PATH_MAX];
    int r = asb_cache_dir("etc", base, NULL);
    if (r < 0)
        return r;
    return open_own_folder(AT_FDCWD, base);
}

static int remove_if_abandoned(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)userdata, (void)type;
    char stamp[PATH_MAX];
    struct stat info;
    if (asb_path_format(stamp, "%s/" STAMP, name) == 0 && fstatat(dir_fd, stamp, &info, 0) == 0 &&
        time(NULL) - info.st_mtime > ABANDONED_S)
        asb_remove_tree(dir_fd, name);
    return 0;
}

static int write_stamp(int folder_fd, const asb_buf *signs)
{
    ASB_AUTO_CLOSE int fd =
        openat(folder_fd, STAMP, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return asb_errno();
    return asb_write_all(fd, signs->data, signs->size);
}

static int refresh(const char *name, const char *stamp_path, const asb_buf *signs)
{
    ASB_AUTO_CLOSE int base_fd = open_base();
    if (base_fd < 0)
        return base_fd;
    ASB_AUTO_CLOSE int folder_fd = open_own_folder(base_fd, name);
    if (folder_fd < 0)
        return folder_fd;
    /* On a file that only we can open: anyone may lock a folder that anyone may read. */
    ASB_AUTO_CLOSE int lock_fd =
        openat(folder_fd, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock_fd < 0 || TEMP_FAILURE_RETRY(flock(lock_fd, LOCK_EX)) < 0)
        return asb_errno();
    if (is_fresh(stamp_path, signs))
        return 0;

    ASB_AUTO_CLOSE int layer_fd = open_own_folder(folder_fd, "layer");
    if (layer_fd < 0)
        return layer_fd;
    ASB_AUTO_CLOSE int copy_fd = open_own_folder(layer_fd, "etc");
    if (copy_fd < 0)
        return copy_fd;
    int r = asb_etc_sync("/etc", DPKG_STATUS, UCF_HASHES, copy_fd);
    if (r < 0)
        return r;
    r = write_stamp(folder_fd, signs);
    asb_each_entry(base_fd, remove_if_abandoned, NULL);
    return r;
}

char *asb_etc_copy(const asb_policy *policy)
{
    /* Hosts and containers that share a cache each have an /etc of their own. */
    struct stat etc;
    if (stat("/etc", &etc) < 0)
        return NULL;
    char name[48], base[PATH_MAX] = ROOTS_CACHE "/etc", stamp_path[PATH_MAX], layer[PATH_MAX];
    snprintf(name, sizeof name, "%llx-%llx", (unsigned long long)etc.st_dev,
             (unsigned long long)etc.st_ino);
    if (geteuid() != 0 && asb_cache_path("etc", base) < 0)
        return NULL;
    if (asb_path_format(stamp_path, "%s/%s/" STAMP, base, name) < 0 ||
        asb_path_format(layer, "%s/%s/layer", base, name) < 0)
        return NULL;
    if (asb_policy_reaches(policy, layer))
        return NULL;

    ASB_AUTO_BUF asb_buf signs = { 0 };
    read_signs(&signs);
    if (signs.failed)
        return NULL;
    if (!is_fresh(stamp_path, &signs) && refresh(name, stamp_path, &signs) < 0)
        return NULL;
    ASB_AUTO_CLOSE int layer_fd = open(layer, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (layer_fd < 0 || !asb_cache_is_private(layer_fd))
        return NULL;
    return strdup(layer);
}
