/*
 * The entry to every file request, where the guest takes on the program's rights. Requests that
 * are one system call are done here; the others become channels.
 */
#include "core/guest/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"

#define AUTO_RIGHTS ASB_AUTO(guest_rights_restore)

/* Only a file's owner may set its time, and a copy is still a copy without it. */
static void try_set_time(const guest_place *place, const asb_file_request *request)
{
    struct timespec times[2];
    asb_file_times((int64_t)request->modified_ns, times);
    if (request->flags & ASB_FILE_SET_TIME)
        utimensat(place->dir_fd, place->name, times, AT_SYMLINK_NOFOLLOW);
}

static int make_link(const guest *g, const asb_file_request *request)
{
    GUEST_AUTO_PLACE guest_place place = GUEST_PLACE_EMPTY;
    int r = guest_resolve(g, request->path, GUEST_MAKE_PARENTS, &place);
    if (r < 0)
        return r;
    r = asb_checked(symlinkat(request->other, place.dir_fd, place.name));
    if (r == -EEXIST) {
        /* Under another name first, so that a failure leaves what is there. */
        char draft[GUEST_DRAFT_NAME];
        guest_file_draft_name(draft);
        if (symlinkat(request->other, place.dir_fd, draft) < 0)
            return asb_errno();
        r = asb_checked(renameat(place.dir_fd, draft, place.dir_fd, place.name));
        if (r < 0)
            unlinkat(place.dir_fd, draft, 0);
    }
    if (r == 0)
        try_set_time(&place, request);
    return r;
}

static int make_folder(const guest *g, const asb_file_request *request)
{
    GUEST_AUTO_PLACE guest_place place = GUEST_PLACE_EMPTY;
    int r = guest_resolve(g, request->path, GUEST_FOLLOW_LAST | GUEST_MAKE_PARENTS, &place);
    if (r < 0)
        return r;
    r = asb_checked(mkdirat(place.dir_fd, place.name, (request->mode & 0777) | 0700));
    if (r != -EEXIST || !(request->flags & ASB_FILE_FORCE))
        return r;
    struct stat info;
    if (fstatat(place.dir_fd, place.name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    return S_ISDIR(info.st_mode) ? 0 : -ENOTDIR;
}

static int close_folder(const guest *g, const asb_file_request *request)
{
    GUEST_AUTO_PLACE guest_place place = GUEST_PLACE_EMPTY;
    int r = guest_resolve(g, request->path, GUEST_FOLLOW_LAST, &place);
    if (r < 0)
        return r;
    try_set_time(&place, request);
    if (!(request->flags & ASB_FILE_SET_MODE))
        return 0;
    ASB_AUTO_CLOSE int fd = guest_place_open(g, &place, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    return asb_checked(fchmod(fd, request->mode & 0777));
}

static int move(const guest *g, const asb_file_request *request)
{
    GUEST_AUTO_PLACE guest_place from = GUEST_PLACE_EMPTY;
    GUEST_AUTO_PLACE guest_place to = GUEST_PLACE_EMPTY;
    int r = guest_resolve(g, request->path, 0, &from);
    if (r < 0)
        return r;
    r = guest_resolve(g, request->other, GUEST_MAKE_PARENTS, &to);
    if (r < 0)
        return r;
    return asb_checked(renameat(from.dir_fd, from.name, to.dir_fd, to.name));
}

static int run_step(guest *g, guest_file *file)
{
    if (file->channel.sink_error < 0)
        return file->channel.sink_error;
    if (file->channel.cancelled)
        return -ECANCELED;
    AUTO_RIGHTS guest_rights rights;
    int r = guest_rights_lower(g, &rights);
    if (r < 0)
        return r;
    return file->kind->step(g, file);
}

static uint64_t step(guest *g, guest_channel *channel)
{
    int r = run_step(g, (guest_file *)channel);
    if (r == GUEST_FILE_BUSY)
        return 0;
    if (r != GUEST_FILE_WAITS)
        guest_channel_finish(g, channel, r);
    return ASB_NEVER;
}

static void destroy(guest *g, guest_channel *channel)
{
    (void)g;
    guest_file *file = (guest_file *)channel;
    file->kind->destroy(file);
}

static const guest_channel_ops file_ops = { .step = step, .destroy = destroy };

static const struct {
    int (*at_once)(const guest *g, const asb_file_request *request);
    const guest_file_kind *kind;
} handlers[] = {
    [ASB_FILE_PUT] = { .kind = &guest_file_put },
    [ASB_FILE_SYMLINK] = { .at_once = make_link },
    [ASB_FILE_MKDIR] = { .at_once = make_folder },
    [ASB_FILE_CLOSE_FOLDER] = { .at_once = close_folder },
    [ASB_FILE_REMOVE] = { .kind = &guest_file_remove },
    [ASB_FILE_RENAME] = { .at_once = move },
    [ASB_FILE_STAT] = { .kind = &guest_file_send },
    [ASB_FILE_LIST] = { .kind = &guest_file_send },
    [ASB_FILE_READ] = { .kind = &guest_file_send },
    [ASB_FILE_GLOB] = { .kind = &guest_file_send },
};

static void open_channel(guest *g, uint32_t id, const asb_file_request *request)
{
    const guest_file_kind *kind = handlers[request->op].kind;
    guest_file *file = guest_channel_new(g, id, &file_ops, kind->size);
    if (!file)
        return;
    file->kind = kind;
    int r = kind->begin(g, file, request);
    if (r < 0)
        guest_channel_finish(g, &file->channel, r);
}

void guest_file_start(guest *g, asb_frame *frame)
{
    asb_file_request request;
    int r = asb_file_request_read(&frame->body, &request);
    if (r < 0 || request.op >= ASB_COUNT(handlers)) {
        guest_send_end(g, frame->channel, -EBADMSG, NULL);
        return;
    }
    AUTO_RIGHTS guest_rights rights;
    r = guest_rights_lower(g, &rights);
    if (r < 0)
        guest_send_end(g, frame->channel, r, NULL);
    else if (handlers[request.op].at_once)
        guest_send_end(g, frame->channel, handlers[request.op].at_once(g, &request), NULL);
    else
        open_channel(g, frame->channel, &request);
}
