/* Reaching files beneath a folder whose contents somebody else controls. */
#include "base/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

bool asb_path_is_beneath(const char *path)
{
    if (!*path || *path == '/')
        return false;
    for (const char *step = path; *step; step += strspn(step, "/")) {
        size_t length = strcspn(step, "/");
        if (length == 2 && step[0] == '.' && step[1] == '.')
            return false;
        step += length;
    }
    return true;
}

const char *asb_path_within(const char *path, const char *prefix)
{
    const char *rest = asb_skip_prefix(path, prefix);
    if (!rest || (*rest && *rest != '/' && (rest == path || rest[-1] != '/')))
        return NULL;
    return rest + strspn(rest, "/");
}

int asb_path_format(char out[PATH_MAX], const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(out, PATH_MAX, format, args);
    va_end(args);
    return length < 0 || length >= PATH_MAX ? -ENAMETOOLONG : 0;
}

static int open_step(int dir_fd, const char *name, bool create)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = asb_checked(openat(dir_fd, name, flags));
    if (fd == -ENOENT && create) {
        if (mkdirat(dir_fd, name, 0755) < 0 && errno != EEXIST)
            return asb_errno();
        fd = asb_checked(openat(dir_fd, name, flags));
    }
    struct stat info;
    if (fd == -ENOTDIR && fstatat(dir_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(info.st_mode))
        return -ELOOP;
    return fd;
}

int asb_open_parent(int root_fd, const char *path, bool create, char ret_name[NAME_MAX + 1])
{
    if (*path && !asb_path_is_beneath(path))
        return -EXDEV;
    ASB_AUTO_CLOSE int dir_fd = open_step(root_fd, ".", false);
    memcpy(ret_name, ".", 2);
    for (size_t length; dir_fd >= 0 && *path; path += length + strspn(path + length, "/")) {
        length = strcspn(path, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        if (length == 1 && *path == '.')
            continue;
        if (!asb_streq(ret_name, ".")) {
            int next_fd = open_step(dir_fd, ret_name, create);
            close(dir_fd);
            dir_fd = next_fd;
        }
        memcpy(ret_name, path, length);
        ret_name[length] = '\0';
    }
    return ASB_TAKE(dir_fd, -1);
}

int asb_open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve)
{
    /* The number is the same on every architecture, but absent from older headers. */
    enum { NR_OPENAT2 = 437, TRIES_MAX = 100 };
    const struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve };

    /* EAGAIN: something was renamed or mounted, anywhere, while the kernel followed a "..". */
    int fd = -EAGAIN;
    for (int tries = 0; fd == -EAGAIN && tries < TRIES_MAX; tries++)
        fd = asb_checked(syscall(NR_OPENAT2, dir_fd, path, &how, sizeof how));
    return fd;
}

int asb_create_beneath(int root_fd, const char *path, unsigned mode)
{
    char name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int dir_fd = asb_open_parent(root_fd, path, true, name);
    if (dir_fd < 0)
        return dir_fd;
    /* A new inode, because what is there may be a FIFO, or a hard link to some other file. */
    if (unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT)
        return asb_errno();
    return asb_checked(openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777));
}

void asb_file_times(int64_t modified_ns, struct timespec ret[2])
{
    const int64_t second = 1000000000;
    ret[0] = (struct timespec){ .tv_nsec = UTIME_OMIT };
    ret[1] = (struct timespec){ .tv_sec = modified_ns / second, .tv_nsec = modified_ns % second };
    if (ret[1].tv_nsec < 0) { /* before 1970 */
        ret[1].tv_sec--;
        ret[1].tv_nsec += second;
    }
}

int asb_mkdir_all(const char *path, unsigned mode)
{
    char copy[PATH_MAX];
    int r = asb_path_format(copy, "%s/", path);
    for (char *end = copy; r == 0 && (end = strchr(end + 1, '/'));) {
        *end = '\0';
        if (mkdir(copy, mode) < 0 && errno != EEXIST)
            r = asb_errno();
        *end = '/';
    }
    return r;
}

int asb_each_entry(int dir_fd, asb_visit_fn *visit, void *userdata)
{
    struct record {
        uint64_t inode, offset;
        unsigned short length;
        unsigned char type;
        char name[];
    };
    _Alignas(struct record) char records[4096] = { 0 };
    int size;
    while ((size = asb_checked(syscall(SYS_getdents64, dir_fd, records, sizeof records))) > 0) {
        for (int at = 0; at < size;) {
            const struct record *entry = (const struct record *)(records + at);
            at += entry->length;
            if (asb_streq(entry->name, ".") || asb_streq(entry->name, ".."))
                continue;
            unsigned char type = entry->type;
            struct stat info;
            if (type == DT_UNKNOWN && fstatat(dir_fd, entry->name, &info, AT_SYMLINK_NOFOLLOW) == 0)
                type = IFTODT(info.st_mode);
            int r = visit(userdata, dir_fd, entry->name, type);
            if (r != 0)
                return r;
        }
    }
    return size;
}

/* Opens a folder for emptying, first giving it the mode that this takes. */
static int open_to_empty(int dir_fd, const char *name)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = asb_checked(openat(dir_fd, name, flags));
    if (fd == -EACCES && fchmodat(dir_fd, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = asb_checked(openat(dir_fd, name, flags));
    if (fd >= 0)
        fchmod(fd, 0700);
    return fd;
}

typedef struct {
    int top_fd;
    unsigned depth;
    unsigned long lifted;
} removal;

static int remove_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    removal *state = userdata;
    if (type != DT_DIR)
        return unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT ? asb_errno() : 0;
    ASB_AUTO_CLOSE int fd = open_to_empty(dir_fd, name);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    /* A tree can be deeper than any stack, so its deep parts move to the top for a later pass. */
    while (state->depth >= 16) {
        char lifted[32];
        snprintf(lifted, sizeof lifted, ".lifted-%lu", state->lifted++);
        if (faccessat(state->top_fd, lifted, F_OK, 0) < 0)
            return asb_checked(renameat(dir_fd, name, state->top_fd, lifted));
    }
    state->depth++;
    int r = asb_each_entry(fd, remove_entry, state);
    state->depth--;
    return r < 0 ? r : asb_checked(unlinkat(dir_fd, name, AT_REMOVEDIR));
}

int asb_remove_tree(int dir_fd, const char *name)
{
    if (unlinkat(dir_fd, name, 0) == 0)
        return 0;
    if (errno != EISDIR && errno != EPERM)
        return asb_errno();
    ASB_AUTO_CLOSE int fd = open_to_empty(dir_fd, name);
    if (fd < 0)
        return fd;
    removal state = { .top_fd = fd };
    unsigned long lifted_before;
    do {
        lifted_before = state.lifted;
        int r = lseek(fd, 0, SEEK_SET) < 0 ? asb_errno() : asb_each_entry(fd, remove_entry, &state);
        if (r < 0)
            return r;
    } while (state.lifted != lifted_before);
    return asb_checked(unlinkat(dir_fd, name, AT_REMOVEDIR));
}
