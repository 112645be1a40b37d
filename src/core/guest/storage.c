/*
 * The bound on a storage that lies on the host's disk.
 *
 * A walk of a large workspace is slow, and statfs() is not. So the guest follows the disk's free
 * space, and walks once enough has gone that the bound could have been passed. Others' deletions
 * can hide such a fall, so it also walks now and then.
 *
 * A walk misses a deleted file that is only mapped, or that waits in a socket. For those there is
 * the reserve: the commands are killed if the host's disk is nearly full and still filling.
 */
#include "core/guest/storage.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "core/guest/kernel.h"
#include "core/guest/processes.h"
#include "core/guest/watchdog.h"

enum {
    DEPTH_MAX = 256,
    INODE_BYTES = 4096, /* the least that a file counts for, which bounds their number too */
    NAMELESS_MAX = 256,
};

static const uint64_t period_ns = 10 * ASB_MS, hurried_period_ns = ASB_MS;

typedef struct {
    const guest *g;
    uint64_t bytes, files;
    unsigned depth;
    bool incomplete;
    ino_t nameless[NAMELESS_MAX];
    size_t nameless_count;
} tally;

static uint64_t size_of(const struct stat *info)
{
    return ASB_MAX((uint64_t)info->st_blocks * 512, (uint64_t)INODE_BYTES);
}

static int add_entry(void *userdata, int dir_fd, const char *name, unsigned char type);

static void add_folder(tally *t, int dir_fd, const char *name)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) { /* these three mean that it has gone meanwhile */
        t->incomplete |= errno != ENOENT && errno != ENOTDIR && errno != ELOOP;
        return;
    }
    if (t->depth == DEPTH_MAX) {
        t->incomplete = true;
        return;
    }
    t->depth++;
    asb_each_entry(fd, add_entry, t);
    t->depth--;
}

static int add_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    tally *t = userdata;
    struct stat info;
    if (fstatat(dir_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    t->files++;
    if (S_ISDIR(info.st_mode)) {
        t->bytes += size_of(&info);
        add_folder(t, dir_fd, name);
    } else if (info.st_nlink > 0) { /* each hard link bears its share */
        t->bytes += size_of(&info) / info.st_nlink;
    }
    return t->incomplete;
}

/* A file that is open and deleted. Only an overlay's can lie in the storage. */
static int add_if_nameless(void *userdata, int fds_fd, const char *name, unsigned char type)
{
    (void)type;
    tally *t = userdata;
    struct stat info;
    if (fstatat(fds_fd, name, &info, 0) < 0 || info.st_nlink > 0 || !S_ISREG(info.st_mode))
        return 0;
    ASB_AUTO_CLOSE int fd = openat(fds_fd, name, O_PATH | O_CLOEXEC);
    struct statfs system;
    if (fstatfs(fd, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC)
        return 0;
    for (size_t i = 0; i < t->nameless_count; i++)
        if (t->nameless[i] == info.st_ino)
            return 0;
    if (t->nameless_count < NAMELESS_MAX)
        t->nameless[t->nameless_count++] = info.st_ino;
    t->bytes += size_of(&info);
    return 0;
}

static void add_nameless(void *userdata, const guest_process *process)
{
    tally *t = userdata;
    guest_process_each_descriptor(t->g, process, add_if_nameless, t);
}

static guest_disk_use walk(const guest *g)
{
    tally t = { .g = g };
    /* A program may close its folders to all. The guest's other work does without this right. */
    kernel_use_capability(CAP_DAC_READ_SEARCH, true);
    add_folder(&t, g->host.storage_fd, ".");
    kernel_use_capability(CAP_DAC_READ_SEARCH, false);
    if (t.incomplete)
        return (guest_disk_use){ .bytes = UINT64_MAX, .files = t.files };
    if (g->has_children)
        guest_processes_each(g, NULL, add_nameless, &t);
    return (guest_disk_use){ .bytes = t.bytes, .files = t.files };
}

static uint64_t measure(guest *g)
{
    guest_storage *s = &g->storage;
    const uint64_t before_ns = asb_now_ns();
    const guest_disk_use use = walk(g);
    const uint64_t after_ns = asb_now_ns();
    guest_watchdog_note_disk(g, &use, before_ns);
    s->bytes = ASB_MIN(use.bytes, (uint64_t)INT64_MAX);
    s->rested_ns = after_ns + 2 * (after_ns - before_ns);
    s->routine_ns = after_ns + ASB_MAX(ASB_SECOND, 100 * (after_ns - before_ns));
    return use.bytes;
}

/* Adds what the disk has lost since the last call to s->bytes. True if that took the reserve. */
static bool follow_disk(guest *g)
{
    guest_storage *s = &g->storage;
    struct statfs disk;
    if (fstatfs(g->host.storage_fd, &disk) < 0)
        return false;
    const uint64_t unit = (uint64_t)disk.f_bsize;
    const uint64_t free_bytes = disk.f_bavail * unit;
    uint64_t lost = s->free_bytes - ASB_MIN(s->free_bytes, free_bytes);
    if (s->free_inodes > disk.f_ffree)
        lost = ASB_MAX(lost, (s->free_inodes - disk.f_ffree) * INODE_BYTES);
    s->free_bytes = free_bytes;
    s->free_inodes = disk.f_ffree;
    s->bytes += lost;

    /* Added up over a period, or looking more often would hide how fast it falls. */
    const uint64_t now = asb_now_ns();
    if (now >= s->period_ends_ns) {
        s->period_ends_ns = now + period_ns;
        s->period_lost_bytes = 0;
    }
    s->period_lost_bytes += lost;
    const uint64_t reserve = ASB_MIN(ASB_GIB, disk.f_blocks * unit / 50);
    if (s->period_lost_bytes <= ASB_MIB || free_bytes >= reserve)
        return false;
    s->period_lost_bytes = 0;
    return true;
}

uint64_t guest_storage_measure(guest *g)
{
    /* First, so that what the disk loses from now on is counted from this walk. */
    if (follow_disk(g))
        return UINT64_MAX;
    return measure(g);
}

static bool could_be_over(const guest *g)
{
    return g->storage.bytes > ASB_MAX(g->setup.workspace_bytes, g->watch.disk_mark);
}

/* Whether it is growing, and could pass its bound within an ordinary period. */
static bool is_closing_in(const guest *g, uint64_t bytes_before)
{
    const uint64_t bytes = g->storage.bytes;
    return bytes > bytes_before + ASB_MIB / 4 &&
           bytes + period_ns * GUEST_BYTES_A_NS_MAX > g->setup.workspace_bytes;
}

uint64_t guest_storage_watch(guest *g)
{
    guest_storage *s = &g->storage;
    if (!guest_does(g, ASB_SETUP_WATCH_STORAGE))
        return ASB_NEVER;
    const uint64_t now = asb_now_ns();
    if (s->due_ns == 0) { /* the first call, before any command */
        follow_disk(g);
        s->routine_ns = now + ASB_SECOND;
        s->due_ns = now;
    }
    if (!g->has_children)
        return ASB_NEVER;
    if (now < s->due_ns)
        return s->due_ns;

    const uint64_t bytes_before = s->bytes;
    if (follow_disk(g))
        guest_watchdog_enforce_disk(g, UINT64_MAX);
    else if (now >= s->routine_ns || (could_be_over(g) && now >= s->rested_ns))
        guest_watchdog_enforce_disk(g, measure(g));
    s->due_ns = now + (is_closing_in(g, bytes_before) ? hurried_period_ns : period_ns);
    return s->due_ns;
}

bool guest_storage_overfilled(guest *g)
{
    if (!guest_does(g, ASB_SETUP_WATCH_STORAGE))
        return false;
    follow_disk(g);
    if (!could_be_over(g))
        return false;
    const uint64_t excused = ASB_MAX(g->setup.workspace_bytes, g->watch.disk_mark);
    const uint64_t bytes = measure(g);
    if (bytes <= excused)
        return false;
    g->watch.disk_mark = g->storage.bytes; /* so that the next command may clear up */
    return true;
}
