/*
 * Writing a file, so that a failure leaves the old one whole.
 *
 * The bytes go to a draft, which is renamed over the old file once it is complete. Where a rename
 * cannot do what cp would (see must_write_in_place), the old file is written over instead, but only
 * after the room for all the new bytes has been reserved.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "core/guest/files.h"

typedef struct {
    guest_file file; /* its sink is the draft, or the old file */
    guest_place place;
    char draft[GUEST_DRAFT_NAME]; /* "" while the draft has no name */
    bool in_place;
    uint32_t flags, mode;
    uint64_t size, modified_ns;
} put;

void guest_file_draft_name(char ret[GUEST_DRAFT_NAME])
{
    static uint32_t count;
    snprintf(ret, GUEST_DRAFT_NAME, ".part-%" PRIx64 "-%" PRIx32, asb_now_ns(), count++);
}

static bool has_room(int fd, uint64_t bytes)
{
    struct statfs system;
    if (fstatfs(fd, &system) < 0 || system.f_blocks == 0 || system.f_bsize == 0)
        return true; /* it does not say, so the write will */
    return bytes <= system.f_bavail * (uint64_t)system.f_bsize;
}

/* With O_TMPFILE nobody sees the draft, and nothing is left of it if the sandbox is killed. */
static int open_draft(put *p)
{
    const int dir_fd = p->place.dir_fd, flags = O_WRONLY | O_CLOEXEC;
    int fd = asb_checked(openat(dir_fd, ".", flags | O_TMPFILE, 0600));
    if (fd != -EOPNOTSUPP && fd != -EISDIR && fd != -EINVAL)
        return fd;
    guest_file_draft_name(p->draft);
    fd = asb_checked(openat(dir_fd, p->draft, flags | O_CREAT | O_EXCL, 0600));
    if (fd < 0)
        *p->draft = '\0';
    return fd;
}

static int begin_draft(put *p)
{
    int fd = open_draft(p);
    if (fd < 0)
        return fd;
    p->file.channel.sink_fd = fd;
    if (p->size != ASB_SIZE_UNKNOWN && !has_room(fd, p->size))
        return -ENOSPC;
    return 0;
}

static int reserve(int fd, const struct stat *old, uint64_t size)
{
    /* First, because a failed fallocate() on a disk keeps the blocks that it did get. */
    const uint64_t held = (uint64_t)old->st_blocks * 512;
    if (size > held && !has_room(fd, size - held))
        return -ENOSPC;
    if (size == 0)
        return 0;
    int r = asb_checked(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size));
    return r == -EOPNOTSUPP ? 0 : r;
}

/* Takes `*old_fd`. */
static int begin_in_place(put *p, int *old_fd, const struct stat *old)
{
    int r = reserve(*old_fd, old, p->size);
    if (r < 0)
        return r;
    p->in_place = true;
    p->file.channel.sink_fd = ASB_TAKE(*old_fd, -1);
    return 0;
}

/* A file that is mounted by itself. On its folder's own file system, only statx() can tell. */
static bool is_mount_point(int fd, const struct stat *info, int dir_fd)
{
    enum { MOUNT_ROOT = 0x2000 }; /* STATX_ATTR_MOUNT_ROOT */
    struct {
        uint32_t mask, block_size;
        uint64_t attributes, rest[30];
    } extended = { 0 }; /* struct statx, which musl lacks */
    struct stat folder;
    if (fstat(dir_fd, &folder) == 0 && folder.st_dev != info->st_dev)
        return true;
    return syscall(SYS_statx, fd, "", AT_EMPTY_PATH, 0, &extended) == 0 &&
           extended.attributes & MOUNT_ROOT;
}

static bool must_write_in_place(const put *p, int old_fd, const struct stat *old)
{
    if (old->st_nlink > 1) /* a rename would part it from its hard links */
        return true;
    if (old->st_uid != geteuid() || old->st_gid != getegid()) /* or change its owner */
        return true;
    if (is_mount_point(old_fd, old, p->place.dir_fd)) /* a rename gives EBUSY */
        return true;
    if (faccessat(p->place.dir_fd, ".", W_OK, 0) < 0)
        return true;
    return !has_room(old_fd, p->size); /* for both at once */
}

static int begin_over(const guest *g, put *p, struct stat *old)
{
    if (S_ISDIR(old->st_mode))
        return -EISDIR;
    /* Before opening it, because opening a FIFO or a device can itself do things. */
    if (!S_ISREG(old->st_mode))
        return -ENODEV;
    if (!(p->flags & ASB_FILE_SET_MODE))
        p->mode = old->st_mode & 0777;

    ASB_AUTO_CLOSE int old_fd = guest_place_open(g, &p->place, O_WRONLY);
    if (old_fd == -ETXTBSY || (old_fd == -EACCES && p->flags & ASB_FILE_FORCE))
        return begin_draft(p);
    if (old_fd < 0)
        return old_fd;
    /* Again, because a program may have swapped it. */
    if (fstat(old_fd, old) < 0)
        return asb_errno();
    if (!S_ISREG(old->st_mode))
        return -ENODEV;
    if (p->size != ASB_SIZE_UNKNOWN && must_write_in_place(p, old_fd, old))
        return begin_in_place(p, &old_fd, old);
    return begin_draft(p);
}

static int begin(guest *g, guest_file *file, const asb_file_request *request)
{
    put *p = (put *)file;
    p->place = GUEST_PLACE_EMPTY;
    p->flags = request->flags;
    p->mode = request->mode & 0777;
    p->size = request->bytes;
    p->modified_ns = request->modified_ns;

    const bool ours = request->flags & ASB_FILE_OURS;
    const unsigned how = GUEST_MAKE_PARENTS | (ours ? 0 : GUEST_FOLLOW_LAST);
    int r = guest_resolve(g, request->path, how, &p->place);
    if (r < 0)
        return r;
    if (ours)
        return begin_draft(p);

    ASB_AUTO_CLOSE int found_fd = guest_place_open(g, &p->place, O_PATH);
    if (found_fd == -ENOENT)
        return begin_draft(p);
    if (found_fd < 0)
        return found_fd;
    struct stat old;
    if (fstat(found_fd, &old) < 0)
        return asb_errno();
    return begin_over(g, p, &old);
}

static int finish_in_place(const put *p, int fd)
{
    const off_t end = lseek(fd, 0, SEEK_CUR);
    if (end < 0 || ftruncate(fd, end) < 0)
        return asb_errno();
    if (p->flags & ASB_FILE_SET_MODE)
        fchmod(fd, p->mode); /* it may be another user's, whose mode then stays */
    return 0;
}

/* This is the one magic link that the guest follows: its own, to the file that it has just made. */
static int link_draft(const guest *g, const put *p, int fd, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "self/fd/%d", fd);
    return asb_checked(linkat(g->proc_fd, path, p->place.dir_fd, name, AT_SYMLINK_FOLLOW));
}

static int finish_draft(const guest *g, put *p, int fd)
{
    if (fchmod(fd, p->mode) < 0)
        return asb_errno();
    if (!*p->draft) {
        int r = link_draft(g, p, fd, p->place.name);
        if (r != -EEXIST)
            return r;
        char name[GUEST_DRAFT_NAME];
        guest_file_draft_name(name);
        r = link_draft(g, p, fd, name);
        if (r < 0)
            return r;
        memcpy(p->draft, name, sizeof name);
    }
    if (renameat(p->place.dir_fd, p->draft, p->place.dir_fd, p->place.name) < 0)
        return asb_errno();
    *p->draft = '\0';
    return 0;
}

static int step(guest *g, guest_file *file)
{
    put *p = (put *)file;
    if (!file->channel.got_eof || !guest_channel_sink_idle(&file->channel))
        return GUEST_FILE_WAITS;
    /* Closed before END, because a file that is open for writing cannot be executed. */
    ASB_AUTO_CLOSE int fd = ASB_TAKE(file->channel.sink_fd, -1);
    int r = p->in_place ? finish_in_place(p, fd) : finish_draft(g, p, fd);
    if (r < 0)
        return r;
    struct timespec times[2];
    asb_file_times((int64_t)p->modified_ns, times);
    if (p->flags & ASB_FILE_SET_TIME)
        futimens(fd, times); /* only its owner may, and a copy is still a copy without it */
    return GUEST_FILE_DONE;
}

static void destroy(guest_file *file)
{
    put *p = (put *)file;
    if (*p->draft)
        unlinkat(p->place.dir_fd, p->draft, 0);
    guest_place_close(&p->place);
}

const guest_file_kind guest_file_put = { sizeof(put), begin, step, destroy };
