/*
 * File requests. A program may be changing the tree meanwhile, so every step is opened from the
 * one before it and no link is ever followed.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/guest/channel.h"
#include "core/guest/glob.h"

typedef struct {
    guest_channel channel;
    uint32_t op;
    int root_fd;    /* `names` are beneath this; owned for a listing */
    asb_strv names; /* to send, or the one being written */
    size_t next;
    int file_fd;
    uint64_t file_left, budget;
} transfer;

/* Picks the folder that a path may lie beneath, and makes the path relative to it. */
static int choose_root(const guest *g, const char **path)
{
    const char *rest = **path == '/' ? asb_path_within(*path, g->setup.workdir) : *path;
    int root_fd = g->work_fd;
    if (!rest && g->tmp_fd >= 0) {
        rest = asb_path_within(*path, "/tmp");
        root_fd = g->tmp_fd;
    }
    if (!rest)
        return -EXDEV;
    *path = rest;
    return root_fd;
}

static int open_parent(const guest *g, const char *path, bool create, char name[NAME_MAX + 1])
{
    int root_fd = choose_root(g, &path);
    return root_fd < 0 ? root_fd : asb_open_parent(root_fd, path, create, name);
}

static int change_tree(const guest *g, const asb_file_request *request)
{
    char name[NAME_MAX + 1], other[NAME_MAX + 1];
    bool creates = request->op == ASB_FILE_MKDIR || request->op == ASB_FILE_SYMLINK;
    ASB_AUTO_CLOSE int dir_fd = open_parent(g, request->path, creates, name);
    if (dir_fd < 0)
        return dir_fd;
    if (request->op == ASB_FILE_MKDIR)
        return asb_checked(mkdirat(dir_fd, name, (request->mode & 0777) | 0700));
    if (asb_streq(name, "."))
        return -EBUSY;
    if (request->op == ASB_FILE_REMOVE)
        return asb_remove_tree(dir_fd, name);
    if (request->op == ASB_FILE_SYMLINK) {
        unlinkat(dir_fd, name, 0);
        return asb_checked(symlinkat(request->other, dir_fd, name));
    }
    ASB_AUTO_CLOSE int other_fd = open_parent(g, request->other, true, other);
    return other_fd < 0 ? other_fd : asb_checked(renameat(dir_fd, name, other_fd, other));
}

static uint64_t step_put(guest *g, guest_channel *channel)
{
    transfer *t = (transfer *)channel;
    if (channel->sink_error || channel->cancelled) {
        char name[NAME_MAX + 1];
        ASB_AUTO_CLOSE int dir_fd = asb_open_parent(t->root_fd, t->names.items[0], false, name);
        unlinkat(dir_fd, name, 0); /* half a file is worse than none */
        guest_channel_finish(g, channel, channel->sink_error ? channel->sink_error : -ECANCELED);
    } else if (channel->got_eof) {
        asb_closep(&channel->sink_fd); /* now, because a file open for writing cannot be executed */
        guest_channel_finish(g, channel, 0);
    }
    return ASB_NEVER;
}

/* Opens a regular file. Anything else is refused unopened, since opening can itself do things. */
static int open_regular(int dir_fd, const char *name, struct stat *info)
{
    if (!S_ISREG(info->st_mode))
        return S_ISLNK(info->st_mode) ? -ELOOP : S_ISDIR(info->st_mode) ? -EISDIR : -ENODEV;
    ASB_AUTO_CLOSE int fd =
        openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, info) < 0)
        return asb_errno();
    return S_ISREG(info->st_mode) ? ASB_TAKE(fd, -1) : -ENODEV;
}

/* What a careless reader would do, as the control for the guard above. */
static int open_naively(transfer *t, const char *path, struct stat *info)
{
    t->file_fd = openat(t->root_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (t->file_fd < 0 || fstat(t->file_fd, info) < 0)
        return asb_errno();
    if (!S_ISREG(info->st_mode))
        info->st_size = ASB_CHUNK;
    t->file_left = (uint64_t)info->st_size;
    return 0;
}

static int examine(const guest *g, transfer *t, const char *path, struct stat *info)
{
    bool reads = t->op == ASB_FILE_READ || t->op == ASB_FILE_GLOB;
    if (reads && guest_does(g, ASB_SETUP_NAIVE_FILES))
        return open_naively(t, path, info);
    char name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int dir_fd = asb_open_parent(t->root_fd, path, false, name);
    if (dir_fd < 0 || fstatat(dir_fd, name, info, AT_SYMLINK_NOFOLLOW) < 0)
        return dir_fd < 0 ? dir_fd : asb_errno();
    if (!reads)
        return 0;
    if ((t->file_fd = open_regular(dir_fd, name, info)) < 0)
        return t->file_fd;
    /* Holes and hard links make files look larger than the space that they take. */
    if ((uint64_t)info->st_size > t->budget)
        return -EFBIG;
    t->file_left = (uint64_t)info->st_size;
    t->budget -= t->file_left;
    return 0;
}

static void send_entry(guest *g, transfer *t, const char *path)
{
    struct stat info = { 0 };
    int r = examine(g, t, path, &info);
    const asb_file_entry entry = {
        path,
        (uint32_t)-r,
        info.st_mode,
        (uint64_t)info.st_size,
        (uint64_t)info.st_mtim.tv_sec * ASB_SECOND + (uint64_t)info.st_mtim.tv_nsec,
    };
    size_t start = asb_frame_begin(&g->out, t->channel.id, ASB_F_ENTRY);
    asb_file_entry_write(&g->out, &entry);
    guest_channel_send(g, &t->channel, start);
}

static void send_data(guest *g, transfer *t)
{
    /* It is a source only for this call, since the event loop would read past file_left. */
    t->channel.source_fds[0] = t->file_fd;
    int got = guest_channel_relay(g, &t->channel, 0, t->file_left);
    t->file_fd = ASB_TAKE(t->channel.source_fds[0], -1);
    t->file_left = got > 0 ? t->file_left - (uint64_t)got : 0;
}

static uint64_t step_send(guest *g, guest_channel *channel)
{
    transfer *t = (transfer *)channel;
    while (!channel->cancelled && (t->file_left > 0 || t->next < t->names.count)) {
        if (!guest_channel_may_send(g, channel))
            return ASB_NEVER;
        if (t->file_left > 0) {
            send_data(g, t);
            continue;
        }
        asb_closep(&t->file_fd);
        const char *path = t->names.items[t->next++];
        if (t->next == 1 || !asb_streq(path, t->names.items[t->next - 2]))
            send_entry(g, t, path);
    }
    guest_channel_finish(g, channel, channel->cancelled ? -ECANCELED : 0);
    return ASB_NEVER;
}

static void destroy(guest *g, guest_channel *channel)
{
    (void)g;
    transfer *t = (transfer *)channel;
    asb_strv_free(&t->names);
    asb_closep(&t->file_fd);
    if (t->op == ASB_FILE_LIST)
        asb_closep(&t->root_fd);
}

static const guest_channel_ops put_ops = { NULL, step_put, destroy },
                               send_ops = { NULL, step_send, destroy };

static int add_name(void *names, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    asb_strv_add(names, name);
    return ((asb_strv *)names)->count > 100000 ? -E2BIG : 0;
}

static int begin_listing(const guest *g, transfer *t, const char *path)
{
    char name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int dir_fd = open_parent(g, path, false, name);
    if (dir_fd < 0)
        return dir_fd;
    t->root_fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int r = t->root_fd < 0 ? asb_errno() : asb_each_entry(t->root_fd, add_name, &t->names);
    guest_sort_names(&t->names);
    return r;
}

static int begin(const guest *g, transfer *t, const asb_file_request *request)
{
    const char *path = request->path;
    if (t->op == ASB_FILE_LIST)
        return begin_listing(g, t, path);
    if ((t->root_fd = choose_root(g, &path)) < 0)
        return t->root_fd;
    if (t->op == ASB_FILE_GLOB && !guest_does(g, ASB_SETUP_NAIVE_FILES))
        return guest_glob(t->root_fd, path, &t->names);
    asb_strv_add(&t->names, path);
    if (t->op != ASB_FILE_PUT)
        return 0;
    int fd = t->channel.sink_fd = asb_create_beneath(t->root_fd, path, 0600);
    return fd < 0 ? fd : asb_checked(fchmod(fd, request->mode & 0777));
}

void guest_file_start(guest *g, asb_frame *frame)
{
    asb_file_request request;
    int r = asb_file_request_read(&frame->body, &request);
    if (r < 0 || request.op > ASB_FILE_GLOB) {
        guest_send_end(g, frame->channel, -EBADMSG, NULL);
        return;
    }
    if (request.op > ASB_FILE_PUT && request.op < ASB_FILE_STAT) {
        guest_send_end(g, frame->channel, change_tree(g, &request), NULL);
        return;
    }
    const guest_channel_ops *ops = request.op == ASB_FILE_PUT ? &put_ops : &send_ops;
    transfer *t = guest_channel_new(g, frame->channel, ops, sizeof *t);
    if (!t)
        return;
    t->op = request.op;
    t->root_fd = t->file_fd = -1;
    t->budget = request.bytes;
    r = begin(g, t, &request);
    if (r < 0 || t->names.failed)
        guest_channel_finish(g, &t->channel, r < 0 ? r : -ENOMEM);
}
