/* Copying files into a sandbox. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/sha256.h"
#include "core/policy/reach.h"
#include "sandbox/handle.h"
#include "sandbox/losses.h"

enum { REFUSED = 1 };

/* An early END is the guest's refusal, and waiting for the answer will tell why. */
static int send_bytes(asb_sandbox *sandbox, asb_channel *channel, const char *data, size_t size,
                      asb_error *err)
{
    for (size_t at = 0; at < size; at += ASB_CHUNK) {
        int r = asb_channel_write(channel, data + at, ASB_MIN(size - at, (size_t)ASB_CHUNK),
                                  asb_deadline_ns(ASB_PATIENCE_MS));
        if (r == -ETIMEDOUT)
            return asb_sandbox_explain(sandbox, r, err);
        if (r < 0)
            return REFUSED;
    }
    return 0;
}

/* Where the workspace's bound is polled, the guest would take such a file and kill for it later. */
static bool cannot_fit(const asb_sandbox *sandbox, uint64_t size)
{
    const uint64_t room = sandbox->link.setup.workspace_bytes;
    if (sandbox->link.setup.flags & (ASB_SETUP_WATCH_DISK | ASB_SETUP_WATCH_STORAGE))
        return size > room;
    return room > 0 && size > room + sandbox->policy->tmp_bytes &&
           !asb_policy_has_writable_mount(sandbox->policy);
}

static int put(asb_sandbox *sandbox, const asb_file_request *request, const void *data,
               asb_error *err)
{
    if (cannot_fit(sandbox, request->bytes))
        return asb_file_fail(sandbox, -ENOSPC, "write", request->path, err);
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    int r = asb_file_begin(sandbox, request, &channel, err);
    if (r < 0)
        return r;
    r = send_bytes(sandbox, channel, data, request->bytes, err);
    if (r < 0)
        return r;
    asb_channel_tell(channel, ASB_F_EOF, NULL, 0);
    return asb_file_finish(sandbox, channel, "write", request->path, err);
}

int asb_sandbox_put(asb_sandbox *sandbox, const char *path, const void *data, size_t size,
                    unsigned mode, asb_error *err)
{
    int r = asb_sandbox_log_file(sandbox, true, path, data, size, err);
    if (r < 0)
        return r;
    const unsigned set_mode = mode ? ASB_FILE_SET_MODE : 0;
    const asb_file_request request = { .op = ASB_FILE_PUT,
                                       .mode = mode ? mode : 0644,
                                       .path = path,
                                       .bytes = size,
                                       .flags = set_mode | ASB_FILE_FORCE };
    return put(sandbox, &request, data, err);
}

int asb_sandbox_put_program(asb_sandbox *sandbox, const char *path, const asb_buf *data,
                            unsigned mode, asb_error *err)
{
    const asb_file_request request = {
        .op = ASB_FILE_PUT, .mode = mode, .path = path, .bytes = data->size, .flags = ASB_FILE_OURS
    };
    return put(sandbox, &request, data->data, err);
}

/* Several files are on their way at once, since a round trip to a cluster is slow. */
enum { IN_FLIGHT = 32, DEPTH_MAX = 64 };

/* Its calls fail only when the whole upload must end. A file that does not arrive joins `losses`.
 */
typedef struct {
    asb_sandbox *sandbox;
    asb_error *err;
    asb_losses losses;
    char path[PATH_MAX]; /* inside */
    unsigned depth;
    struct {
        asb_channel *channel;
        char *path;
    } pending[IN_FLIGHT];
    size_t started;
    asb_strv folders;     /* to be given their times at the end */
    asb_buf folder_times; /* a uint64_t for each */
} upload;

static void free_upload(upload *u)
{
    for (size_t slot = 0; slot < IN_FLIGHT; slot++) {
        asb_channel_close(u->pending[slot].channel);
        free(u->pending[slot].path);
    }
    asb_losses_free(&u->losses);
    asb_strv_free(&u->folders);
    asb_buf_free(&u->folder_times);
}

static int lose_inside(upload *u, const char *path, int code)
{
    asb_error why;
    (void)asb_file_fail(u->sandbox, code, "write", path, &why);
    asb_losses_add(&u->losses, path, &why);
    return 0;
}

static int lose_on_host(upload *u, int code)
{
    asb_error why;
    (void)asb_usage_errno(&why, code, "cannot read the file for '%s'", u->path);
    asb_losses_add(&u->losses, u->path, &why);
    return 0;
}

static int settle(upload *u, size_t slot)
{
    ASB_AUTO_CHANNEL asb_channel *channel = ASB_TAKE(u->pending[slot].channel, NULL);
    ASB_AUTO_FREE char *path = ASB_TAKE(u->pending[slot].path, NULL);
    if (!channel)
        return 0;
    asb_frame frame;
    int code = -EBADMSG;
    int r = asb_file_next(u->sandbox, channel, &frame, &code, u->err);
    if (r < 0)
        return r;
    return code < 0 ? lose_inside(u, path, code) : 0;
}

static int settle_all(upload *u)
{
    int r = 0;
    for (size_t i = 0; i < IN_FLIGHT && r == 0; i++)
        r = settle(u, (u->started + i) % IN_FLIGHT);
    return r;
}

/* Sends a request, and returns its slot. */
static int begin(upload *u, const asb_file_request *request)
{
    const size_t slot = u->started++ % IN_FLIGHT;
    int r = settle(u, slot);
    if (r < 0)
        return r;
    u->pending[slot].path = strdup(request->path);
    if (!u->pending[slot].path)
        return asb_no_memory(u->err);
    r = asb_file_begin(u->sandbox, request, &u->pending[slot].channel, u->err);
    return r < 0 ? r : (int)slot;
}

static asb_file_request request_for(const upload *u, asb_file_op op, const struct stat *info)
{
    return (asb_file_request){
        .op = op,
        .mode = info->st_mode & 0777,
        .path = u->path,
        .flags = ASB_FILE_SET_TIME | ASB_FILE_FORCE,
        .modified_ns =
            (uint64_t)info->st_mtim.tv_sec * ASB_SECOND + (uint64_t)info->st_mtim.tv_nsec,
    };
}

static int send_content(upload *u, int slot, int fd)
{
    ASB_AUTO_FREE char *chunk = malloc(ASB_CHUNK);
    if (!chunk)
        return asb_no_memory(u->err);
    const bool audited = u->sandbox->policy->audit_log;
    asb_sha256 hash;
    asb_sha256_init(&hash);
    for (int got; (got = asb_checked(read(fd, chunk, ASB_CHUNK))) != 0;) {
        if (got == -EINTR)
            continue;
        if (got < 0) { /* with no EOF, the guest drops what it has */
            asb_channel_close(ASB_TAKE(u->pending[slot].channel, NULL));
            return lose_on_host(u, got);
        }
        if (audited)
            asb_sha256_add(&hash, chunk, (size_t)got);
        int r = send_bytes(u->sandbox, u->pending[slot].channel, chunk, (size_t)got, u->err);
        if (r != 0)
            return ASB_MIN(r, 0);
    }
    if (audited) {
        char digest[ASB_SHA256_HEX];
        const uint64_t size = hash.size;
        int r = asb_sandbox_log_hashed_file(u->sandbox, true, u->path, size,
                                            asb_sha256_finish(&hash, digest), u->err);
        if (r < 0)
            return r;
    }
    asb_channel_tell(u->pending[slot].channel, ASB_F_EOF, NULL, 0);
    return 0;
}

static int send_file(upload *u, int fd, const struct stat *info)
{
    asb_file_request request = request_for(u, ASB_FILE_PUT, info);
    request.mode |= S_IRUSR;
    request.bytes = (uint64_t)info->st_size;
    if (!S_ISREG(info->st_mode)) { /* a pipe that the caller named */
        request.mode = 0644;
        request.bytes = ASB_SIZE_UNKNOWN;
    } else if (cannot_fit(u->sandbox, request.bytes)) {
        return lose_inside(u, u->path, -ENOSPC);
    }
    const int slot = begin(u, &request);
    if (slot < 0)
        return slot;
    return send_content(u, slot, fd);
}

static int send_entry(void *userdata, int dir_fd, const char *name, unsigned char type);

enum { WALK_ENDED = 1 };

static int send_folder(upload *u, int fd, const struct stat *info)
{
    if (u->depth >= DEPTH_MAX)
        return asb_usage(u->err, NULL, "cannot copy in '%s': it is nested too deeply", u->path);
    const asb_file_request request = request_for(u, ASB_FILE_MKDIR, info);
    int r = begin(u, &request);
    if (r < 0)
        return r;
    asb_strv_add(&u->folders, u->path);
    asb_buf_add(&u->folder_times, &request.modified_ns, sizeof request.modified_ns);
    u->depth++;
    r = asb_each_entry(fd, send_entry, u);
    u->depth--;
    if (r == WALK_ENDED)
        return u->err->code;
    return r < 0 ? lose_on_host(u, r) : 0;
}

static int send_opened(upload *u, int fd)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return lose_on_host(u, asb_errno());
    return S_ISDIR(info.st_mode) ? send_folder(u, fd, &info) : send_file(u, fd, &info);
}

/* A link in a folder goes in as a link, so that it cannot bring in what it points at. */
static int send_link(upload *u, int dir_fd, const char *name)
{
    char target[PATH_MAX] = "";
    struct stat info;
    if (readlinkat(dir_fd, name, target, sizeof target - 1) < 0 ||
        fstatat(dir_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return lose_on_host(u, asb_errno());
    asb_file_request request = request_for(u, ASB_FILE_SYMLINK, &info);
    request.other = target;
    const int slot = begin(u, &request);
    return ASB_MIN(slot, 0);
}

static int send_named(upload *u, int dir_fd, const char *name, unsigned char type)
{
    if (type == DT_LNK)
        return send_link(u, dir_fd, name);
    if (type != DT_REG && type != DT_DIR) {
        asb_policy_notify(u->sandbox->policy, "warning: '%s' is left out: it is not a regular file",
                          u->path);
        return 0;
    }
    ASB_AUTO_CLOSE int fd =
        openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return lose_on_host(u, asb_errno());
    return send_opened(u, fd);
}

static int send_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    upload *u = userdata;
    const size_t length = strlen(u->path);
    if (length + strlen(name) + 2 > sizeof u->path)
        return lose_inside(u, name, -ENAMETOOLONG);
    snprintf(u->path + length, sizeof u->path - length, "/%s", name);
    const int r = send_named(u, dir_fd, name, type);
    u->path[length] = '\0';
    return r < 0 ? WALK_ENDED : 0;
}

/* After the files have arrived, because each changes its folder's time. */
static int set_folder_times(upload *u)
{
    if (u->folders.failed || u->folder_times.failed)
        return asb_no_memory(u->err);
    for (size_t i = 0; i < u->folders.count; i++) {
        asb_file_request request = { .op = ASB_FILE_CLOSE_FOLDER,
                                     .path = u->folders.items[i],
                                     .flags = ASB_FILE_SET_TIME };
        memcpy(&request.modified_ns, u->folder_times.data + i * sizeof request.modified_ns,
               sizeof request.modified_ns);
        int r = begin(u, &request);
        if (r < 0)
            return r;
    }
    return settle_all(u);
}

static int send_all(upload *u, int fd)
{
    int r = send_opened(u, fd);
    if (r < 0)
        return r;
    r = settle_all(u);
    if (r < 0 || u->losses.first.code < 0)
        return r;
    return set_folder_times(u);
}

/* The last step of a path. "." and ".." name no folder of their own, so what they hold goes in. */
static void own_name(const char *local, char out[PATH_MAX])
{
    size_t end = strlen(local);
    while (end > 0 && local[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && local[start - 1] != '/')
        start--;
    snprintf(out, PATH_MAX, "%.*s", (int)(end - start), local + start);
    if (!*out || asb_streq(out, ".."))
        memcpy(out, ".", 2);
}

int asb_sandbox_upload(asb_sandbox *sandbox, const char *local, const char *path, asb_error *err)
{
    int r = asb_policy_refuse_links(sandbox->policy, "a file to copy in", local, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int fd = asb_policy_open(sandbox->policy, local, O_RDONLY | O_NOCTTY);
    if (fd < 0)
        return asb_usage_errno(err, fd, "cannot copy in '%s'", local);
    asb_error failure = { 0 };
    ASB_AUTO(free_upload) upload u = { .sandbox = sandbox, .err = &failure };
    if (!path)
        own_name(local, u.path);
    else if (asb_path_format(u.path, "%s", *path ? path : ".") < 0)
        return asb_usage_errno(err, -ENAMETOOLONG, "cannot copy in '%s'", local);
    if (send_all(&u, fd) < 0)
        return asb_error_copy(err, &failure);
    return asb_losses_report(&u.losses, sandbox->policy, err);
}

int asb_sandbox_mirror(asb_sandbox *sandbox, const char *source, const char *folder, asb_error *err)
{
    ASB_AUTO_FREE asb_entry *entries = NULL;
    size_t count = 0;
    /* A folder that cannot be listed has nothing that the program could have found in it. */
    if (asb_sandbox_list(sandbox, source, &entries, &count, NULL) < 0)
        return 0;
    ASB_AUTO(free_upload) upload u = { .sandbox = sandbox, .err = err };
    for (size_t i = 0; i < count; i++) {
        char target[PATH_MAX];
        if (asb_path_format(target, "%s/%s", source, entries[i].name) < 0 ||
            asb_path_format(u.path, "%s/%s", folder, entries[i].name) < 0)
            continue;
        const asb_file_request request = { .op = ASB_FILE_SYMLINK,
                                           .path = u.path,
                                           .other = target };
        int r = begin(&u, &request);
        if (r < 0)
            return r;
    }
    int r = settle_all(&u);
    if (r < 0)
        return r;
    return asb_losses_report(&u.losses, NULL, err);
}
