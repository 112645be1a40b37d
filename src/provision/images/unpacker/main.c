/*
 * The program that unpacks a layer, inside a sandbox: unpacker NEW_LAYER [LOWER_LAYER...]
 *
 * It reads a tar archive, plain or compressed, on its standard input, and prints the bytes that the
 * layer's files take. A failure is one line on its standard error.
 */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/path.h"
#include "provision/images/unpacker/tree.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

typedef struct {
    struct archive *archive;
    tree tree;
    uint64_t entries, bytes;
} unpacker;

/* An entry's path, parted into its folder and its last step. The root's `name` is ".". */
typedef struct {
    char folder[PATH_MAX];
    char name[NAME_MAX + 1];
} parted_path;

ASB_PRINTF(1, 2) static _Noreturn void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    exit(1);
}

static void part(const char *given, parted_path *ret)
{
    const char *path = given + strspn(given, "/");
    if (*path && !asb_path_is_beneath(path))
        refuse("it names '%.200s', which leads outside the image", given);

    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    if (start >= sizeof ret->folder || end - start >= sizeof ret->name)
        refuse("the name '%.200s' is too long", given);
    snprintf(ret->folder, sizeof ret->folder, "%.*s", (int)start, path);
    snprintf(ret->name, sizeof ret->name, "%.*s", (int)(end - start), path + start);
    if (end == 0)
        snprintf(ret->name, sizeof ret->name, ".");
}

/* Counted as declared, before anything is written, so a bomb is refused at its header. */
static void charge(unpacker *u, int64_t bytes)
{
    if (bytes < 0 || (uint64_t)bytes > ASB_LAYER_BYTES_MAX - u->bytes)
        refuse("it unpacks to more than %" PRIu64 " GiB", ASB_LAYER_BYTES_MAX / ASB_GIB);
    u->bytes += (uint64_t)bytes;
}

static int set_time(const unpacker *u, const char *path, const struct stat *info)
{
    const struct timespec times[] = { info->st_mtim, info->st_mtim };
    return asb_checked(utimensat(u->tree.upper_fd, path, times, AT_SYMLINK_NOFOLLOW));
}

static int put_file(unpacker *u, const char *path, const struct stat *info)
{
    /* No setuid or setgid bit: the file is the caller's on the host. */
    const mode_t mode = (info->st_mode & ACCESSPERMS) | S_IRUSR;

    ASB_AUTO_CLOSE int fd =
        openat(u->tree.upper_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return asb_errno();
    if (archive_read_data_into_fd(u->archive, fd) != ARCHIVE_OK) {
        if (archive_errno(u->archive) == ENOSPC || archive_errno(u->archive) == EDQUOT)
            return -archive_errno(u->archive);
        refuse("it is damaged at '%.200s': %s", path, archive_error_string(u->archive));
    }
    if (ftruncate(fd, info->st_size) < 0) /* it may end in a hole */
        return asb_errno();
    return set_time(u, path, info);
}

static int put_hard_link(unpacker *u, const tree_folder *in, const char *name, const char *target)
{
    char old_path[PATH_MAX], new_path[PATH_MAX];
    parted_path parts;
    tree_folder folder;

    part(target, &parts);
    int r = tree_enter(&u->tree, parts.folder, false, &folder);
    if (r < 0)
        return r;
    int64_t copied = tree_copy_up(&u->tree, &folder, parts.name, old_path);
    if (copied < 0)
        return (int)copied;
    charge(u, copied);
    if (asb_streq(folder.path, in->path) && asb_streq(parts.name, name))
        return 0;
    r = tree_make_room(&u->tree, in, name, new_path);
    if (r < 0)
        return r;
    return asb_checked(linkat(u->tree.upper_fd, old_path, u->tree.upper_fd, new_path, 0));
}

static int put_leaf(unpacker *u, const tree_folder *in, const char *name, struct archive_entry *e)
{
    const struct stat *info = archive_entry_stat(e);
    const char *target = archive_entry_symlink(e);
    char path[PATH_MAX];

    int r = tree_make_room(&u->tree, in, name, path);
    if (r < 0)
        return r;
    if (S_ISREG(info->st_mode))
        return put_file(u, path, info);
    /* A device is of no use on a nodev mount, and a FIFO could join two sandboxes. */
    if (!S_ISLNK(info->st_mode))
        return tree_hide(&u->tree, in, name);
    if (symlinkat(target ? target : "", u->tree.upper_fd, path) < 0)
        return asb_errno();
    return set_time(u, path, info);
}

static int put_whiteout(unpacker *u, const parted_path *parts)
{
    const char *hidden = parts->name + strlen(WHITEOUT);
    const bool is_opaque = asb_streq(parts->name, OPAQUE);
    tree_folder folder;

    if (!*hidden || asb_streq(hidden, ".") || asb_streq(hidden, ".."))
        refuse("the whiteout '%.200s%s' names no file", parts->folder, parts->name);
    int r = tree_enter(&u->tree, parts->folder, false, &folder);
    if (r == -ENOENT || r == -ENOTDIR)
        return 0;
    if (r < 0)
        return r;
    return tree_hide(&u->tree, &folder, is_opaque ? NULL : hidden);
}

static int put_entry(unpacker *u, const char *path, struct archive_entry *e)
{
    const bool is_folder = archive_entry_filetype(e) == AE_IFDIR;
    parted_path parts;
    tree_folder folder;

    part(path, &parts);
    if (asb_skip_prefix(parts.name, WHITEOUT))
        return put_whiteout(u, &parts);
    int r = tree_enter(&u->tree, parts.folder, true, &folder);
    if (r < 0)
        return r;
    if (asb_streq(parts.name, "."))
        return is_folder ? 0 : -EISDIR;
    if (archive_entry_hardlink(e))
        return put_hard_link(u, &folder, parts.name, archive_entry_hardlink(e));
    if (is_folder)
        return tree_make_folder(&u->tree, &folder, parts.name, archive_entry_stat(e));
    return put_leaf(u, &folder, parts.name, e);
}

static void unpack(unpacker *u)
{
    struct archive_entry *e;

    for (;;) {
        /* In the C locale it warns of a name outside ASCII, and hands over its bytes as they are.
         */
        int status = archive_read_next_header(u->archive, &e);
        if (status == ARCHIVE_EOF)
            return;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            refuse("it is damaged: %s", archive_error_string(u->archive));
        if (++u->entries > ASB_LAYER_ENTRIES_MAX)
            refuse("it has more than %d entries", ASB_LAYER_ENTRIES_MAX);
        charge(u, archive_entry_size(e));
        const char *path = archive_entry_pathname(e);
        if (!path)
            refuse("it has an entry with no name");
        int r = put_entry(u, path, e);
        if (r < 0)
            refuse("cannot create '%.200s': %s", path, strerror(-r));
    }
}

static int open_layer(const char *path)
{
    int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        refuse("cannot open '%s': %s", path, strerror(errno));
    return fd;
}

int main(int argc, char **argv)
{
    static unpacker u;

    if (argc < 2 || argc - 2 > ASB_IMAGE_LAYERS_MAX)
        refuse("this program is part of agent-sandbox, which starts it as needed");
    umask(0);
    u.tree.upper_fd = open_layer(argv[1]);
    for (int i = 2; i < argc; i++)
        u.tree.lower_fds[u.tree.lower_count++] = open_layer(argv[i]);

    u.archive = archive_read_new();
    if (!u.archive)
        refuse("out of memory");
    archive_read_support_filter_gzip(u.archive);
    archive_read_support_filter_zstd(u.archive);
    archive_read_support_format_tar(u.archive);
    archive_read_support_format_empty(u.archive);
    if (archive_read_open_fd(u.archive, STDIN_FILENO, 256 * ASB_KIB) != ARCHIVE_OK)
        refuse("it is no tar archive, plain or with gzip or zstd");
    unpack(&u);
    int r = tree_finish(&u.tree);
    if (r < 0)
        refuse("cannot set its folders' modes: %s", strerror(-r));
    printf("%" PRIu64 "\n", u.bytes);
    return 0;
}
