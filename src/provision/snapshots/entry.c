/* One name in a hostile tree. */
#include "provision/snapshots/entry.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "base/path.h"

typedef struct {
    char text[32];
} fd_path;

/* The way to the very inode of an O_PATH descriptor, for calls that take no such descriptor. */
static fd_path path_of(const asb_tree_entry *entry)
{
    fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", entry->fd);
    return path;
}

static bool is_file_or_folder(const asb_tree_entry *entry)
{
    return S_ISREG(entry->info.st_mode) || S_ISDIR(entry->info.st_mode);
}

int asb_tree_entry_adopt(int fd, asb_tree_entry *ret)
{
    *ret = ASB_NO_ENTRY;
    if (fd < 0)
        return fd;
    ret->fd = fd;
    return asb_checked(fstat(fd, &ret->info));
}

int asb_tree_entry_open(int dir_fd, const char *name, asb_tree_entry *ret)
{
    int fd = -ENOENT;
    if (dir_fd >= 0)
        fd = asb_checked(openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    int r = asb_tree_entry_adopt(fd, ret);
    return r == -ENOENT ? 0 : r;
}

int asb_tree_entry_chmod(const asb_tree_entry *entry, mode_t mode)
{
    if (!is_file_or_folder(entry))
        return -EINVAL;
    return asb_checked(chmod(path_of(entry).text, mode));
}

void asb_tree_entry_close(asb_tree_entry *entry)
{
    if (entry->loosened)
        asb_tree_entry_chmod(entry, entry->info.st_mode & ALLPERMS);
    asb_closep(&entry->fd);
    *entry = ASB_NO_ENTRY;
}

void asb_tree_entry_loosen(asb_tree_entry *entry)
{
    const mode_t mode = entry->info.st_mode & ALLPERMS;
    const mode_t needed = S_ISDIR(entry->info.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((mode & needed) != needed && entry->info.st_uid == geteuid() && geteuid() != 0)
        entry->loosened = asb_tree_entry_chmod(entry, mode | needed) == 0;
}

/* O_NONBLOCK: a lease that the program holds would make the open wait. */
int asb_tree_entry_read(const asb_tree_entry *entry)
{
    if (!is_file_or_folder(entry))
        return -EINVAL;
    return asb_checked(open(path_of(entry).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

int asb_tree_entry_link_text(const asb_tree_entry *entry, char ret_text[PATH_MAX])
{
    const int length = asb_checked(readlinkat(entry->fd, "", ret_text, PATH_MAX - 1));
    if (length < 0)
        return length;
    ret_text[length] = '\0';
    return 0;
}

static int add_name(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    asb_strv *names = userdata;

    (void)dir_fd, (void)type;
    asb_strv_add(names, name);
    return names->failed ? -ENOMEM : 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int asb_tree_entry_list(const asb_tree_entry *entry, asb_strv *names)
{
    ASB_AUTO_CLOSE int fd = asb_tree_entry_read(entry);
    if (fd < 0)
        return fd;
    int r = asb_each_entry(fd, add_name, names);
    if (r < 0 || names->count == 0)
        return r;

    qsort(names->items, names->count, sizeof *names->items, by_name);
    size_t kept = 1;
    for (size_t i = 1; i < names->count; i++) {
        char *name = ASB_TAKE(names->items[i], NULL);
        if (asb_streq(name, names->items[kept - 1]))
            free(name);
        else
            names->items[kept++] = name;
    }
    names->count = kept;
    return 0;
}

bool asb_tree_entry_is_whiteout(const asb_tree_entry *entry)
{
    return S_ISCHR(entry->info.st_mode) && entry->info.st_rdev == 0;
}

bool asb_tree_entry_is_opaque(const asb_tree_entry *entry)
{
    char value;
    return S_ISDIR(entry->info.st_mode) &&
           getxattr(path_of(entry).text, ASB_OPAQUE_XATTR, &value, 1) == 1 && value == 'y';
}

bool asb_tree_entry_was_copied_up(const asb_tree_entry *entry)
{
    return S_ISREG(entry->info.st_mode) &&
           getxattr(path_of(entry).text, ASB_ORIGIN_XATTR, NULL, 0) >= 0;
}

static int copy_range(int from_fd, int to_fd, off_t at, off_t end)
{
    if (lseek(to_fd, at, SEEK_SET) < 0)
        return asb_errno();
    while (at < end) {
        const ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to_fd, from_fd, &at, (size_t)(end - at)));
        if (sent < 0)
            return asb_errno();
        if (sent == 0)
            break;
    }
    return 0;
}

/* No further than the size that was seen, however the file grows. */
static int copy_data(int from_fd, int to_fd, off_t size, uint64_t *budget_bytes)
{
    for (off_t at = 0; at < size;) {
        const off_t start = lseek(from_fd, at, SEEK_DATA);
        if (start < 0 && errno != ENXIO)
            return asb_errno();
        if (start < 0 || start >= size)
            break;
        const off_t hole = lseek(from_fd, start, SEEK_HOLE);
        at = hole > start ? ASB_MIN(hole, size) : size;
        if ((uint64_t)(at - start) > *budget_bytes)
            return -EDQUOT;
        *budget_bytes -= (uint64_t)(at - start);
        int r = copy_range(from_fd, to_fd, start, at);
        if (r < 0)
            return r;
    }
    return asb_checked(ftruncate(to_fd, size));
}

static int copy_file(const asb_tree_entry *entry, int dir_fd, const char *name, mode_t mode,
                     uint64_t *budget_bytes)
{
    ASB_AUTO_CLOSE int from_fd = asb_tree_entry_read(entry);
    if (from_fd < 0)
        return from_fd;
    ASB_AUTO_CLOSE int to_fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to_fd < 0)
        return asb_errno();
    int r = copy_data(from_fd, to_fd, entry->info.st_size, budget_bytes);
    if (r < 0)
        return r;
    /* Never setuid or setgid: the copy belongs to the caller, who may be root. */
    return asb_checked(fchmod(to_fd, mode & ACCESSPERMS));
}

static int copy_link(const asb_tree_entry *entry, int dir_fd, const char *name)
{
    char text[PATH_MAX];

    int r = asb_tree_entry_link_text(entry, text);
    if (r < 0)
        return r;
    return asb_checked(symlinkat(text, dir_fd, name));
}

int asb_tree_entry_copy(const asb_tree_entry *entry, int dir_fd, const char *name, mode_t mode,
                        uint64_t *budget_bytes)
{
    const struct timespec times[] = { entry->info.st_mtim, entry->info.st_mtim };

    int r = S_ISLNK(entry->info.st_mode) ? copy_link(entry, dir_fd, name)
                                         : copy_file(entry, dir_fd, name, mode, budget_bytes);
    if (r < 0)
        return r;
    return asb_checked(utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW));
}
