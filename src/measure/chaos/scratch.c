/* Making, removing and sweeping the folders of decoys. */
#include "measure/chaos/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/path.h"

#define PREFIX "agent-sandbox-decoy-"
#define RANDOM "XXXXXX"

const char *chaos_callers_tmp(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : CHAOS_IN_TMP;
}

static int open_folder(int dir_fd, const char *name)
{
    return asb_checked(openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

/* -ENOENT if a sweep took the new folder before it was locked. */
static int try_to_make(const char *parent, chaos_scratch *ret)
{
    struct stat info;

    const int r = asb_path_format(ret->path, "%s/" PREFIX RANDOM, parent);
    if (r < 0)
        return r;
    if (!mkdtemp(ret->path))
        return asb_errno();
    ASB_AUTO_CLOSE int fd = open_folder(AT_FDCWD, ret->path);
    if (fd < 0)
        return fd;
    if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || lstat(ret->path, &info) < 0)
        return asb_errno();
    ret->fd = ASB_TAKE(fd, -1);
    return 0;
}

int chaos_scratch_make(const char *parent, chaos_scratch *ret)
{
    int r = -ENOENT;

    *ret = CHAOS_NO_SCRATCH;
    for (int tries = 0; tries < 3 && r == -ENOENT; tries++)
        r = try_to_make(parent, ret);
    return r;
}

void chaos_scratch_remove(chaos_scratch *scratch)
{
    if (scratch->fd >= 0)
        asb_remove_tree(AT_FDCWD, scratch->path);
    asb_closep(&scratch->fd);
}

static int remove_stray(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    asb_sweeping *s = userdata;
    const char *random = asb_skip_prefix(name, PREFIX);
    struct stat info;

    (void)type;
    if (!random || strlen(random) != strlen(RANDOM))
        return 0;
    ASB_AUTO_CLOSE int fd = open_folder(dir_fd, name);
    if (fd < 0 || fstat(fd, &info) < 0 || info.st_uid != geteuid())
        return 0;
    asb_sweeping_remove_unlocked(s, dir_fd, name, fd);
    return 0;
}

int chaos_scratch_sweep(const asb_sweep *sweep)
{
    const char *const parents[] = { CHAOS_ON_DISK, CHAOS_IN_TMP, chaos_callers_tmp() };
    asb_sweeping s = { .sweep = sweep };

    for (size_t i = 0; i < ASB_COUNT(parents); i++) {
        if (s.parent && asb_streq(s.parent, parents[i]))
            continue;
        s.parent = parents[i];
        ASB_AUTO_CLOSE int fd = open(s.parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0)
            asb_each_entry(fd, remove_stray, &s);
    }
    return s.count;
}
