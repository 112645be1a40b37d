/*
 * Giving each job writable file systems that no job has touched. One is never cleaned, but
 * unmounted and made anew from the plan, so its modes, times and attributes go with its files.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/path.h"
#include "core/launcher/mount.h"
#include "core/launcher/node.h"
#include "core/slot/slot.h"
#include "core/wire/meminfo.h"

enum { UMOUNT_DETACH = 2, UMOUNT_NO_FOLLOW = 8 }; /* <sys/mount.h> clashes with <linux/mount.h> */

/* What we keep for each of the plan's nodes. */
typedef struct entry {
    const asb_node *node;
    bool hidden;                /* by a later mount, so that no job can reach it */
    const struct entry *inside; /* the mount whose file system holds its name, or NULL */
    int carried_fd;             /* for a mount inside a writable one: however that is rearranged */

    /* For a writable file system */
    bool touched;
    uint64_t size_bytes;
    uint64_t ctimes; /* a digest, of all that it starts with */
    int first_watch, last_watch;
} entry;

struct slot_mounts {
    const char *workdir;
    int root_fd, inotify_fd;
    bool covers_meminfo;
    uint64_t shown_memory_bytes; /* 0 until a job's limit has been written there */
    size_t count;
    entry entries[];
};

static bool is_mount(const asb_node *node)
{
    return !node_is_leaf(node) && node->kind != ASB_NODE_DIR;
}

static bool is_writable(const entry *e)
{
    return e && !e->hidden && (e->node->kind == ASB_NODE_TMPFS || e->node->kind == ASB_NODE_DEVPTS);
}

static bool is_member(const entry *e, const entry *of)
{
    return e->inside == of && !e->hidden;
}

static void place_entry(slot_mounts *mounts, size_t index)
{
    entry *e = &mounts->entries[index];
    e->hidden = e->node->kind == ASB_NODE_LAYER; /* only part of the overlay that follows */
    for (size_t i = 0; i < index && !e->hidden; i++) {
        entry *earlier = &mounts->entries[i];
        if (is_mount(e->node) && asb_path_within(earlier->node->target, e->node->target))
            earlier->hidden = true;
        if (is_mount(earlier->node) && !earlier->hidden &&
            asb_path_within(e->node->target, earlier->node->target))
            e->inside = earlier;
    }
}

typedef void folder_fn(slot_mounts *mounts, entry *writable, const char *path);

/* Visits every folder that a writable file system starts with, a few more than once. */
static void each_folder(slot_mounts *mounts, entry *writable, folder_fn *visit)
{
    const char *top = writable->node->target;
    const char *previous = top;
    visit(mounts, writable, top);
    for (size_t i = 0; i < mounts->count; i++) {
        const entry *e = &mounts->entries[i];
        char path[PATH_MAX];
        if (!is_member(e, writable))
            continue;
        snprintf(path, sizeof path, "%s", e->node->target);
        if (e->node->kind == ASB_NODE_DIR)
            visit(mounts, writable, path);
        for (char *slash; (slash = strrchr(path, '/')) > path + strlen(top);) {
            *slash = '\0';
            const char *below = asb_path_within(previous, path);
            if (below && *below) /* it and all above it were visited for that member */
                break;
            visit(mounts, writable, path);
        }
        previous = e->node->target;
    }
}

/* Opening, making (even with O_TMPFILE) or changing anything in a folder is an event. What cannot
 * be watched counts as touched. */
static void watch_folder(slot_mounts *mounts, entry *writable, const char *path)
{
    const int watch = inotify_add_watch(mounts->inotify_fd, path, IN_ALL_EVENTS | IN_ONESHOT);
    writable->touched |= watch < 0;
    writable->first_watch = ASB_MIN(writable->first_watch, watch);
    writable->last_watch = ASB_MAX(writable->last_watch, watch);
}

static void add_ctime(slot_mounts *mounts, entry *writable, const char *path)
{
    (void)mounts;
    struct stat info = { 0 };
    writable->touched |= stat(path, &info) < 0;
    writable->ctimes = writable->ctimes * 31 + (uint64_t)info.st_ctim.tv_sec * ASB_SECOND +
                       (uint64_t)info.st_ctim.tv_nsec;
}

/* chown(path, -1, -1) sets a ctime and raises no inotify event. True if one has changed. */
static bool read_ctimes(slot_mounts *mounts, entry *writable)
{
    const uint64_t before = ASB_TAKE(writable->ctimes, 0);
    each_folder(mounts, writable, add_ctime);
    if (writable->node->kind == ASB_NODE_DEVPTS)
        add_ctime(mounts, writable, "/dev/pts/ptmx");
    return writable->ctimes != before;
}

static void watch(slot_mounts *mounts, entry *writable)
{
    writable->touched = false;
    writable->first_watch = INT_MAX;
    writable->last_watch = -1;
    each_folder(mounts, writable, watch_folder);
    read_ctimes(mounts, writable);
}

static void take_event(slot_mounts *mounts, const struct inotify_event *event)
{
    for (size_t i = 0; i < mounts->count; i++) {
        entry *e = &mounts->entries[i];
        const bool its_own = event->wd >= e->first_watch && event->wd <= e->last_watch;
        if (its_own || event->mask & IN_Q_OVERFLOW)
            e->touched = true;
    }
}

static int take_events(slot_mounts *mounts)
{
    _Alignas(struct inotify_event) char events[4096];
    while (mounts->inotify_fd >= 0) {
        const ssize_t size = read(mounts->inotify_fd, events, sizeof events);
        if (size < 0)
            return errno == EAGAIN ? 0 : asb_errno();
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            take_event(mounts, event);
            at += sizeof *event + event->len;
        }
    }
    return 0;
}

/* A mount inside a writable file system goes when that does, so a copy is taken first. */
static int copy_members(slot_mounts *mounts, const entry *writable)
{
    for (size_t i = 0; i < mounts->count; i++) {
        entry *e = &mounts->entries[i];
        if (!is_member(e, writable) || !is_mount(e->node))
            continue;
        ASB_AUTO_CLOSE int old_fd = e->carried_fd;
        e->carried_fd = mount_clone(old_fd, "", (struct mount_attr){ 0 });
        if (e->carried_fd < 0)
            return e->carried_fd;
    }
    return 0;
}

static int restore_members(slot_mounts *mounts, const entry *writable)
{
    node_place at = { .root_fd = mounts->root_fd };
    for (size_t i = 0; i < mounts->count; i++) {
        const entry *e = &mounts->entries[i];
        if (!is_member(e, writable))
            continue;
        /* The host's paths mean nothing any more, and this keeps node_make() from trying one. */
        asb_node node = *e->node;
        node.flags |= ASB_NODE_CALLERS;
        int r = node_make(&at, &node, e->carried_fd);
        if (r < 0)
            return r;
    }
    return 0;
}

static int replace(slot_mounts *mounts, entry *writable)
{
    int r = copy_members(mounts, writable);
    if (r < 0)
        return r;
    /* By name, which is safe: no job is running, and the folders above are read-only or new. */
    asb_node node = *writable->node;
    if (syscall(SYS_umount2, node.target, UMOUNT_DETACH | UMOUNT_NO_FOLLOW) < 0)
        return asb_errno();
    node.size_bytes = writable->size_bytes;
    node.flags &= ~(uint32_t)ASB_NODE_REPLACE; /* done once, and the root is sealed now */
    r = node_make(&(node_place){ .root_fd = mounts->root_fd }, &node, -1);
    if (r < 0)
        return r;
    if (writable->carried_fd >= 0) {
        close(writable->carried_fd);
        writable->carried_fd = node_resolve(mounts->root_fd, node.target);
    }
    r = restore_members(mounts, writable);
    if (r < 0)
        return r;
    watch(mounts, writable);
    return 0;
}

static uint64_t size_for(const slot_mounts *mounts, const asb_node *node, const asb_limits *limits)
{
    uint64_t wanted = 0;
    if (asb_streq(node->target, mounts->workdir) || asb_streq(node->target, ASB_CODE_FOLDER))
        wanted = limits->workspace_bytes;
    else if (node->flags & ASB_NODE_SHARED)
        wanted = limits->tmp_bytes;
    return wanted > 0 ? ASB_MIN(wanted, node->size_bytes) : node->size_bytes;
}

/* Through a writable copy of the mount, which is in no namespace and so out of any job's reach. */
static int show_memory_limit(slot_mounts *mounts, uint64_t memory_bytes)
{
    if (!mounts->covers_meminfo || memory_bytes == 0 || memory_bytes == mounts->shown_memory_bytes)
        return 0;
    const struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };
    ASB_AUTO_CLOSE int mount_fd = mount_clone(AT_FDCWD, "/proc/meminfo", writable);
    if (mount_fd < 0)
        return mount_fd;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", mount_fd);
    ASB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    char text[ASB_MEMINFO_MAX];
    asb_meminfo_format(memory_bytes, text);
    mounts->shown_memory_bytes = memory_bytes;
    return asb_write_all(fd, text, strlen(text));
}

int slot_mounts_renew(slot_mounts *mounts, const asb_limits *limits)
{
    int r = show_memory_limit(mounts, limits->memory_bytes);
    if (r < 0)
        return r;
    r = take_events(mounts);
    if (r < 0)
        return r;
    int replaced = 0;
    for (size_t i = 0; i < mounts->count; i++) {
        entry *e = &mounts->entries[i];
        if (!is_writable(e))
            continue;
        const uint64_t size_bytes = size_for(mounts, e->node, limits);
        if (!e->touched && read_ctimes(mounts, e))
            e->touched = true;
        if (!e->touched && e->size_bytes == size_bytes)
            continue;
        e->size_bytes = size_bytes;
        r = replace(mounts, e);
        if (r < 0)
            return r;
        replaced++;
    }
    return replaced;
}

/* Changes if any of the host's folders is no longer where the plan put it. */
static uint64_t sum_of_binds(const slot_mounts *mounts)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < mounts->count; i++) {
        const asb_node *node = mounts->entries[i].node;
        struct stat info;
        if (node->kind == ASB_NODE_BIND && stat(node->target, &info) == 0)
            sum = sum * 31 + info.st_dev * 17 + info.st_ino;
    }
    return sum;
}

static int take_plan(slot_mounts *mounts, const asb_root *root)
{
    for (size_t i = 0; i < root->count; i++) {
        mounts->entries[i] = (entry){ .node = &root->nodes[i], .carried_fd = -1, .touched = true };
        place_entry(mounts, i);
        if (root->nodes[i].kind == ASB_NODE_PROC && *root->nodes[i].source)
            mounts->covers_meminfo = true;
    }
    for (size_t i = 0; i < root->count; i++) {
        entry *e = &mounts->entries[i];
        if (e->hidden || !is_mount(e->node) || !is_writable(e->inside))
            continue;
        e->carried_fd = node_resolve(mounts->root_fd, e->node->target);
        if (e->carried_fd < 0)
            return e->carried_fd;
    }
    return 0;
}

int slot_mounts_open(const asb_plan *plan, const char *workdir, bool may_watch, slot_mounts **ret)
{
    ASB_AUTO_FREE slot_mounts *mounts = malloc(sizeof *mounts + plan->root.count * sizeof(entry));
    if (!mounts)
        return -ENOMEM;
    mounts->workdir = workdir;
    mounts->covers_meminfo = false;
    mounts->shown_memory_bytes = 0;
    mounts->count = plan->root.count;
    mounts->inotify_fd = may_watch ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
    mounts->root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (mounts->root_fd < 0)
        return asb_errno();
    int r = take_plan(mounts, &plan->root);
    if (r < 0)
        return r;

    /* Paths were compared as text, so a mount that a link led into /tmp would be lost. */
    const uint64_t before = sum_of_binds(mounts);
    r = slot_mounts_renew(mounts, &(asb_limits){ 0 });
    if (r < 0)
        return r;
    if (sum_of_binds(mounts) != before)
        return -ENOTSUP;
    *ret = ASB_TAKE(mounts, NULL);
    return 0;
}

#define STILL_COPIES "/proc/1/task/1"

static int cover_with_copy(int root_fd, const char *name)
{
    char live[32], copy[48], text[4096];
    snprintf(live, sizeof live, "/proc/1/%s", name);
    snprintf(copy, sizeof copy, STILL_COPIES "/%s", name);
    int r = asb_read_text(AT_FDCWD, live, text, sizeof text);
    if (r == -ENOENT)
        return 0;
    if (r < 0)
        return r;
    const asb_node file = { .kind = ASB_NODE_FILE, .target = copy, .source = text };
    r = node_make(&(node_place){ .root_fd = root_fd }, &file, -1);
    if (r < 0)
        return r;

    const struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY };
    ASB_AUTO_CLOSE int copy_fd = mount_clone(AT_FDCWD, copy, sealed);
    if (copy_fd < 0)
        return copy_fd;
    ASB_AUTO_CLOSE int live_fd = node_resolve(root_fd, live);
    if (live_fd < 0)
        return live_fd;
    return mount_attach(copy_fd, live_fd);
}

/* /proc/1/stat, for one, has the CPU time and the page faults of every job that was reaped. */
int slot_mounts_cover_guest(void)
{
    static const char *const names[] = { "stat", "statm", "status", "sched", "schedstat" };
    static const asb_node threads = { .kind = ASB_NODE_TMPFS, .target = "/proc/1/task" };
    ASB_AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return asb_errno();
    int r = node_make(&(node_place){ .root_fd = root_fd }, &threads, -1);
    if (r < 0)
        return r;
    for (size_t i = 0; i < ASB_COUNT(names); i++) {
        r = cover_with_copy(root_fd, names[i]);
        if (r < 0)
            return r;
    }
    ASB_AUTO_CLOSE int threads_fd = node_resolve(root_fd, threads.target);
    if (threads_fd < 0)
        return threads_fd;
    return mount_seal(threads_fd);
}
