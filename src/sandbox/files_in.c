/* Copying files into a sandbox. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/sha256.h"
#include "core/policy/reach.h"
#include "sandbox/handle.h"

/* An early END is the guest's refusal, and waiting for the answer will tell why. */
static int send_bytes(asb_sandbox *sandbox, asb_channel *channel, const char *data, size_t size,
                      asb_error *err)
{
    int r = 0;
    for (size_t at = 0; at < size && r == 0; at += ASB_CHUNK)
        r = asb_channel_write(channel, data + at, ASB_MIN(size - at, (size_t)ASB_CHUNK),
                              asb_deadline_ns(ASB_PATIENCE_MS));
    return r == -ETIMEDOUT ? asb_sandbox_explain(sandbox, r, err) : r == -EPIPE;
}

static int put(asb_sandbox *sandbox, const char *path, const void *data, size_t size, unsigned mode,
               asb_error *err)
{
    uint64_t room = sandbox->link.setup.workspace_bytes;
    if (room > 0 && size > room + sandbox->policy->tmp_bytes) /* before it replaces the old file */
        return asb_file_fail(sandbox, -ENOSPC, "write", path, err);
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    const asb_file_request request = { ASB_FILE_PUT, mode ? mode : 0644, path };
    int r = asb_file_begin(sandbox, &request, &channel, err);
    if (r < 0 || (r = send_bytes(sandbox, channel, data, size, err)) < 0)
        return r;
    asb_channel_tell(channel, ASB_F_EOF, NULL, 0);
    return asb_file_finish(sandbox, channel, "write", path, err);
}

int asb_sandbox_put(asb_sandbox *sandbox, const char *path, const void *data, size_t size,
                    unsigned mode, asb_error *err)
{
    int r = asb_sandbox_log_file(sandbox, true, path, data, size, err);
    return r < 0 ? r : put(sandbox, path, data, size, mode, err);
}

int asb_sandbox_put_program(asb_sandbox *sandbox, const char *path, const asb_buf *data,
                            unsigned mode, asb_error *err)
{
    return put(sandbox, path, data->data, data->size, mode, err);
}

/* Several files are on their way at once, since a round trip to a cluster is slow. */
enum { IN_FLIGHT = 32, DEPTH_MAX = 64 };

typedef struct {
    asb_sandbox *sandbox;
    asb_error *err;
    char path[PATH_MAX]; /* inside */
    unsigned depth;
    struct {
        asb_channel *channel;
        char *path;
    } pending[IN_FLIGHT];
    size_t started;
} upload;

static int settle(upload *u, size_t slot, bool wait)
{
    ASB_AUTO_CHANNEL asb_channel *channel = ASB_TAKE(u->pending[slot].channel, NULL);
    ASB_AUTO_FREE char *path = ASB_TAKE(u->pending[slot].path, NULL);
    int r = channel && wait ? asb_file_finish(u->sandbox, channel, "write", path, u->err) : 0;
    return r == -EEXIST ? 0 : r; /* a folder that is there already */
}

static int begin(upload *u, asb_file_op op, unsigned mode, const char *other, asb_channel **ret)
{
    size_t slot = u->started++ % IN_FLIGHT;
    int r = settle(u, slot, true);
    if (r < 0)
        return r;
    if (!(u->pending[slot].path = strdup(u->path)))
        return asb_no_memory(u->err);
    r = asb_file_begin(u->sandbox, &(asb_file_request){ op, mode, u->path, other },
                       &u->pending[slot].channel, u->err);
    *ret = u->pending[slot].channel;
    return r;
}

static int send_file(upload *u, int fd, unsigned mode)
{
    ASB_AUTO_FREE char *chunk = malloc(ASB_CHUNK);
    asb_channel *channel = NULL;
    int r = chunk ? begin(u, ASB_FILE_PUT, mode | S_IRUSR, NULL, &channel) : asb_no_memory(u->err);
    bool audited = u->sandbox->policy->audit_log;
    asb_sha256 hash;
    asb_sha256_init(&hash);
    for (ssize_t got; r == 0 && (got = read(fd, chunk, ASB_CHUNK)) != 0;) {
        if (got < 0)
            return asb_usage_errno(u->err, -errno, "cannot read the file for '%s'", u->path);
        if (audited)
            asb_sha256_add(&hash, chunk, (size_t)got);
        r = send_bytes(u->sandbox, channel, chunk, (size_t)got, u->err);
    }
    char digest[ASB_SHA256_HEX];
    uint64_t size = hash.size;
    if (r == 0 && audited)
        r = asb_sandbox_log_hashed_file(u->sandbox, u->path, size, asb_sha256_finish(&hash, digest),
                                        u->err);
    if (r == 0)
        asb_channel_tell(channel, ASB_F_EOF, NULL, 0);
    return ASB_MIN(r, 0);
}

static int send_entry(void *userdata, int dir_fd, const char *name, unsigned char type);

static int send_opened(upload *u, int fd)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return asb_usage_errno(u->err, -errno, "cannot read the file for '%s'", u->path);
    if (!S_ISDIR(info.st_mode))
        return send_file(u, fd, S_ISREG(info.st_mode) ? info.st_mode & 0777 : 0644);
    if (u->depth >= DEPTH_MAX)
        return asb_usage(u->err, NULL, "cannot copy in '%s': it is nested too deeply", u->path);
    asb_channel *channel;
    int r = begin(u, ASB_FILE_MKDIR, info.st_mode & 0777, NULL, &channel);
    u->depth++;
    if (r == 0)
        r = asb_each_entry(fd, send_entry, u);
    u->depth--;
    return r;
}

/* A link in a folder goes in as a link, so that it cannot bring in what it points at. */
static int send_named(upload *u, int dir_fd, const char *name, unsigned char type)
{
    if (type == DT_LNK) {
        char target[PATH_MAX] = "";
        asb_channel *channel;
        if (readlinkat(dir_fd, name, target, sizeof target - 1) < 0)
            return asb_usage_errno(u->err, -errno, "cannot read the link for '%s'", u->path);
        return begin(u, ASB_FILE_SYMLINK, 0, target, &channel);
    }
    if (type != DT_REG && type != DT_DIR) {
        asb_policy_notify(u->sandbox->policy, "warning: '%s' is left out: it is not a regular file",
                          u->path);
        return 0;
    }
    ASB_AUTO_CLOSE int fd =
        openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? asb_usage_errno(u->err, -errno, "cannot read the file for '%s'", u->path)
                  : send_opened(u, fd);
}

static int send_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    upload *u = userdata;
    size_t length = strlen(u->path);
    if (length + strlen(name) + 2 > sizeof u->path)
        return asb_usage_errno(u->err, -ENAMETOOLONG, "cannot copy in '%s'", name);
    snprintf(u->path + length, sizeof u->path - length, "/%s", name);
    int r = send_named(u, dir_fd, name, type);
    u->path[length] = '\0';
    return r;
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
    upload u = { .sandbox = sandbox, .err = err };
    if (!path)
        own_name(local, u.path);
    else if (asb_path_format(u.path, "%s", path) < 0)
        return asb_usage_errno(err, -ENAMETOOLONG, "cannot copy in '%s'", local);
    r = send_opened(&u, fd);
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        int settled = settle(&u, (u.started + i) % IN_FLIGHT, r == 0);
        r = r < 0 ? r : settled;
    }
    return r;
}
