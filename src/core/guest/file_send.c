/* Sending files, or what is known of them, to the host: STAT, LIST, READ and GLOB. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/guest/files.h"
#include "core/guest/glob.h"

typedef struct {
    guest_file file;
    uint32_t op;
    guest_glob search; /* its matches are the names to send */
    int root_fd;       /* LIST and GLOB: they are beneath this */
    size_t next;
    int file_fd; /* the one being sent */
    uint64_t file_left, budget;
} sender;

/* What GLOB finds is written on the host, so it must be what its name says: no link is followed. */
static int locate(const guest *g, const sender *s, const char *path, guest_place *ret)
{
    if (s->root_fd >= 0) {
        ret->dir_fd = asb_open_parent(s->root_fd, path, false, ret->name);
        return ASB_MIN(ret->dir_fd, 0);
    }
    int r = guest_resolve(g, path, GUEST_FOLLOW_LAST, ret);
    if (s->op != ASB_FILE_STAT)
        return r;
    /* A link that leads nowhere is still there to be asked about. */
    struct stat info;
    if (r == 0 && fstatat(ret->dir_fd, ret->name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    guest_place_close(ret);
    return guest_resolve(g, path, 0, ret);
}

static int require_regular(const guest *g, const struct stat *info)
{
    if (S_ISDIR(info->st_mode))
        return -EISDIR;
    if (S_ISREG(info->st_mode) || guest_does(g, ASB_SETUP_NAIVE_FILES))
        return 0;
    return S_ISLNK(info->st_mode) ? -ELOOP : -ENODEV;
}

static bool is_own_storage(const guest *g, dev_t device)
{
    const int folders[] = { g->work_fd, g->tmp_fd, g->shm_fd, g->code_fd };
    struct stat info;
    for (size_t i = 0; i < ASB_COUNT(folders); i++)
        if (folders[i] >= 0 && fstat(folders[i], &info) == 0 && info.st_dev == device)
            return true;
    return false;
}

static int open_to_send(const guest *g, sender *s, const guest_place *place, struct stat *info)
{
    /* Before opening it, because opening a FIFO or a device can itself do things. */
    int r = require_regular(g, info);
    if (r < 0)
        return r;
    s->file_fd = guest_place_open(g, place, O_RDONLY);
    if (s->file_fd < 0)
        return s->file_fd;
    /* Again, because a program may have swapped it. */
    if (fstat(s->file_fd, info) < 0)
        return asb_errno();
    r = require_regular(g, info);
    if (r < 0)
        return r;

    if (s->op == ASB_FILE_READ && !is_own_storage(g, info->st_dev)) {
        s->budget = ASB_MAX(s->budget, ASB_READ_ELSEWHERE_MAX);
        if (info->st_size == 0) /* as in /proc, where only reading tells */
            info->st_size = ASB_MIB;
    }
    /* Holes and hard links make files look larger than the space that they take. */
    if ((uint64_t)info->st_size > s->budget)
        return -EFBIG;
    s->file_left = (uint64_t)info->st_size;
    s->budget -= s->file_left;
    return 0;
}

static int examine(const guest *g, sender *s, const char *path, struct stat *info)
{
    GUEST_AUTO_PLACE guest_place place = GUEST_PLACE_EMPTY;
    int r = locate(g, s, path, &place);
    if (r < 0)
        return r;
    if (fstatat(place.dir_fd, place.name, info, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    if (s->op == ASB_FILE_STAT || s->op == ASB_FILE_LIST)
        return 0;
    if (s->op == ASB_FILE_READ || !S_ISDIR(info->st_mode))
        return open_to_send(g, s, &place, info);
    /* A folder that the search could not read must not pass for an empty one. */
    ASB_AUTO_CLOSE int fd = guest_place_open(g, &place, O_RDONLY | O_DIRECTORY);
    return ASB_MIN(fd, 0);
}

static void send_entry(guest *g, sender *s, const char *path)
{
    struct stat info = { 0 };
    asb_closep(&s->file_fd);
    const int r = examine(g, s, path, &info);
    const asb_file_entry entry = {
        .name = path,
        .error = (uint32_t)-r,
        .mode = info.st_mode,
        .size = (uint64_t)info.st_size,
        .modified_ns = (uint64_t)info.st_mtim.tv_sec * ASB_SECOND + (uint64_t)info.st_mtim.tv_nsec,
    };
    const size_t start = asb_frame_begin(&g->out, s->file.channel.id, ASB_F_ENTRY);
    asb_file_entry_write(&g->out, &entry);
    guest_channel_send(g, &s->file.channel, start);
}

/* An error ends the request, or a part of the file would pass for all of it. */
static int send_data(guest *g, sender *s)
{
    const size_t start = asb_frame_begin(&g->out, s->file.channel.id, ASB_F_DATA);
    const size_t most = (size_t)ASB_MIN(s->file_left, (uint64_t)ASB_CHUNK);
    char *room = asb_buf_reserve(&g->out, most);
    const int got = room ? asb_checked(read(s->file_fd, room, most)) : -ENOMEM;
    if (got <= 0) {
        asb_buf_truncate(&g->out, start);
        s->file_left = 0;
        return got;
    }
    asb_buf_commit(&g->out, (size_t)got);
    guest_channel_send(g, &s->file.channel, start);
    s->file_left -= (uint64_t)got;
    return 0;
}

static int step(guest *g, guest_file *file)
{
    sender *s = (sender *)file;
    const asb_strv *names = &s->search.matches;
    for (int turn = 0; turn < GUEST_FILE_SLICE; turn++) {
        int r = 0;
        if (!guest_glob_done(&s->search))
            r = guest_glob_advance(&s->search);
        else if (s->file_left == 0 && s->next == names->count)
            return GUEST_FILE_DONE;
        else if (!guest_channel_may_send(g, &file->channel))
            return GUEST_FILE_WAITS;
        else if (s->file_left > 0)
            r = send_data(g, s);
        else
            send_entry(g, s, names->items[s->next++]);
        if (r < 0)
            return r;
    }
    return GUEST_FILE_BUSY;
}

static int begin_listing(const guest *g, sender *s, const char *path)
{
    GUEST_AUTO_PLACE guest_place place = GUEST_PLACE_EMPTY;
    int r = guest_resolve(g, path, GUEST_FOLLOW_LAST, &place);
    if (r < 0)
        return r;
    s->root_fd = guest_place_open(g, &place, O_RDONLY | O_DIRECTORY);
    if (s->root_fd < 0)
        return s->root_fd;
    const int copy_fd = fcntl(s->root_fd, F_DUPFD_CLOEXEC, 3);
    if (copy_fd < 0)
        return asb_errno();
    return guest_glob_start_listing(&s->search, copy_fd);
}

static int begin_search(const guest *g, sender *s, const char *pattern)
{
    s->root_fd = guest_open_own_folder(g, &pattern);
    if (s->root_fd < 0)
        return s->root_fd;
    return guest_glob_start(&s->search, s->root_fd, pattern);
}

static int begin(guest *g, guest_file *file, const asb_file_request *request)
{
    sender *s = (sender *)file;
    s->op = request->op;
    s->root_fd = s->file_fd = -1;
    s->budget = request->bytes;
    if (s->op == ASB_FILE_LIST)
        return begin_listing(g, s, request->path);
    if (s->op == ASB_FILE_GLOB)
        return begin_search(g, s, request->path);
    asb_strv_add(&s->search.matches, request->path);
    return s->search.matches.failed ? -ENOMEM : 0;
}

static void destroy(guest_file *file)
{
    sender *s = (sender *)file;
    guest_glob_free(&s->search);
    asb_closep(&s->file_fd);
    asb_closep(&s->root_fd);
}

const guest_file_kind guest_file_send = { sizeof(sender), begin, step, destroy };
