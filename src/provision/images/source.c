/* Getting an image's parts. None is handed on before it has matched its digest. */
#include "provision/images/source.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "provision/images/bounds.h"
#include "provision/images/unpack.h"

static int open_archive(asb_source *source, const asb_store *store, asb_error *err)
{
    const char *path = source->reference->path;
    uint64_t bytes;

    ASB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return asb_usage_errno(err, -errno, "cannot open the archive '%s'", path);
    const asb_unpack_request request = { .archive_fd = fd,
                                         .what = path,
                                         .lowers = &(asb_strv){ 0 },
                                         .cancel_fd = source->options->cancel_fd };
    int r = asb_staging_open(store, NULL, -1, &source->unpacked, err);
    if (r == 0)
        r = asb_unpack_layer(&request, &source->unpacked, &bytes, err);
    if (r < 0)
        return r;
    source->dir_fd = openat(source->unpacked.fd, "fs", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source->dir_fd < 0)
        return asb_fail_errno(err, -errno, "cannot open '%s/fs'", source->unpacked.path);
    return 0;
}

int asb_source_open(asb_source *source, const asb_store *store, asb_error *err)
{
    const asb_reference *reference = source->reference;

    if (reference->origin == ASB_FROM_REGISTRY)
        return asb_registry_new(reference, source->options->cancel_fd, &source->registry, err);
    if (reference->origin == ASB_FROM_ARCHIVE)
        return open_archive(source, store, err);
    source->dir_fd = open(reference->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source->dir_fd < 0)
        return asb_usage_errno(err, -errno, "cannot open the OCI layout '%s'", reference->path);
    return 0;
}

void asb_source_close(asb_source *source)
{
    if (source->registry)
        asb_registry_free(ASB_TAKE(source->registry, NULL));
    asb_closep(&source->dir_fd);
    asb_staging_close(&source->unpacked);
}

/* An archive's links stay inside it. A layout is the caller's own, and build tools link its blobs.
 */
static int open_file(const asb_source *source, const char *name, asb_error *err)
{
    const asb_reference *reference = source->reference;
    const uint64_t resolve = reference->origin == ASB_FROM_ARCHIVE ? RESOLVE_BENEATH : 0;
    struct stat info;

    ASB_AUTO_CLOSE int fd =
        asb_open_resolving(source->dir_fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, resolve);
    int r = fd;
    if (fd >= 0)
        r = asb_checked(fstat(fd, &info));
    if (r < 0)
        return asb_fail(err, r,
                        "oci: takes an OCI layout, and docker-archive: what `docker save` writes",
                        "cannot open '%.200s' in '%s': %s", name, reference->path, strerror(-r));
    if (!S_ISREG(info.st_mode) || (uint64_t)info.st_size > ASB_LAYER_BYTES_MAX)
        return asb_fail(err, -EBADMSG, NULL, "'%.200s' in '%s' is no file, or is too large", name,
                        reference->path);
    return ASB_TAKE(fd, -1);
}

static int open_blob(const asb_source *source, const asb_blob *blob, asb_error *err)
{
    char name[sizeof "blobs/" + ASB_DIGEST_SIZE];

    snprintf(name, sizeof name, "blobs/sha256/%s", blob->digest + strlen(ASB_DIGEST_PREFIX));
    return open_file(source, blob->file ? blob->file : name, err);
}

static int read_document(const asb_source *source, int fd, asb_buf *text, asb_error *err)
{
    int r = asb_read_all(fd, ASB_IMAGE_DOCUMENT_MAX, text);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot read a manifest of %s", source->reference->name);
    return 0;
}

static int download_document(const asb_source *source, const char *kind, const char *id,
                             asb_buf *text, asb_error *err)
{
    asb_sink sink = { .memory = text, .max_size = ASB_IMAGE_DOCUMENT_MAX };
    return asb_registry_get(source->registry, kind, id, &sink, err);
}

static int compare(const asb_source *source, const char *digest, const char *hex, asb_error *err)
{
    if (asb_streq(digest + strlen(ASB_DIGEST_PREFIX), hex))
        return 0;
    return asb_fail(err, -EBADMSG, "it was damaged or altered at its source or on the way",
                    "a part of %s does not match its digest %s", source->reference->name, digest);
}

/* `digest` is what the text must match, or is empty and gets what the text has. */
static int parse(const asb_source *source, const asb_buf *text, char digest[ASB_DIGEST_SIZE],
                 json_t **ret, asb_error *err)
{
    char hex[ASB_SHA256_HEX];
    json_error_t why;

    asb_sha256_hex(hex, asb_buf_str(text), text->size);
    if (!*digest)
        snprintf(digest, ASB_DIGEST_SIZE, ASB_DIGEST_PREFIX "%s", hex);
    int r = compare(source, digest, hex, err);
    if (r < 0)
        return r;
    *ret = json_loadb(asb_buf_str(text), text->size, 0, &why);
    if (!*ret)
        return asb_fail(err, -EBADMSG, NULL, "a manifest of %s is not JSON: %s",
                        source->reference->name, why.text);
    return 0;
}

int asb_source_read_top(asb_source *source, json_t **ret, char ret_digest[ASB_DIGEST_SIZE],
                        asb_error *err)
{
    const asb_reference *reference = source->reference;
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r;

    if (source->registry) {
        const char *id = *reference->digest ? reference->digest : reference->tag;
        r = download_document(source, "manifests", id, &text, err);
    } else {
        const char *name = reference->origin == ASB_FROM_LAYOUT ? "index.json" : "manifest.json";
        ASB_AUTO_CLOSE int fd = open_file(source, name, err);
        if (fd < 0)
            return fd;
        r = read_document(source, fd, &text, err);
    }
    if (r < 0)
        return r;
    memcpy(ret_digest, reference->digest, ASB_DIGEST_SIZE);
    return parse(source, &text, ret_digest, ret, err);
}

int asb_source_read(asb_source *source, const char *kind, asb_blob *blob, json_t **ret,
                    asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r;

    if (source->registry) {
        r = download_document(source, kind, blob->digest, &text, err);
    } else {
        ASB_AUTO_CLOSE int fd = open_blob(source, blob, err);
        if (fd < 0)
            return fd;
        r = read_document(source, fd, &text, err);
    }
    if (r < 0)
        return r;
    return parse(source, &text, blob->digest, ret, err);
}

typedef struct {
    const asb_pull_options *options;
    asb_pull_progress *progress;
} watcher;

static void report(void *userdata, uint64_t size)
{
    const watcher *w = userdata;
    w->progress->done_bytes = size;
    w->options->on_progress(w->options->userdata, w->progress);
}

static int download_layer(const asb_source *source, const asb_blob *blob, int to_fd,
                          asb_pull_progress *progress, asb_error *err)
{
    asb_sink sink = { .fd = to_fd,
                      .max_size = blob->size,
                      .on_progress = source->options->on_progress ? report : NULL,
                      .userdata = &(watcher){ source->options, progress } };
    return asb_registry_get(source->registry, "blobs", blob->digest, &sink, err);
}

static int copy_layer(const asb_source *source, const asb_blob *blob, int to_fd, asb_error *err)
{
    ASB_AUTO_CLOSE int from_fd = open_blob(source, blob, err);
    if (from_fd < 0)
        return from_fd;
    for (uint64_t left = ASB_LAYER_BYTES_MAX; left > 0;) {
        const ssize_t sent = sendfile(to_fd, from_fd, NULL, ASB_MIN(left, ASB_GIB));
        if (sent < 0)
            return asb_fail_errno(err, -errno, "cannot copy a layer of %s",
                                  source->reference->name);
        if (sent == 0)
            break;
        left -= (uint64_t)sent;
    }
    return 0;
}

/* A file that nobody else can change between the check of its digest and its unpacking. */
static int get_own_copy(const asb_source *source, const asb_blob *blob, const asb_staging *staging,
                        asb_pull_progress *progress, asb_error *err)
{
    if (source->reference->origin == ASB_FROM_ARCHIVE)
        return open_blob(source, blob, err);
    ASB_AUTO_CLOSE int fd =
        openat(staging->fd, "blob", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || unlinkat(staging->fd, "blob", 0) < 0)
        return asb_fail_errno(err, -errno, "cannot create a file in '%s'", staging->path);
    int r = source->registry ? download_layer(source, blob, fd, progress, err)
                             : copy_layer(source, blob, fd, err);
    if (r < 0)
        return r;
    return ASB_TAKE(fd, -1);
}

static int check_layer(const asb_source *source, int fd, const char *digest, asb_error *err)
{
    struct pollfd cancel = { .fd = source->options->cancel_fd, .events = POLLIN };
    char chunk[64 * ASB_KIB], hex[ASB_SHA256_HEX];
    asb_sha256 hash;
    ssize_t size;

    asb_sha256_init(&hash);
    for (off_t at = 0; (size = pread(fd, chunk, sizeof chunk, at)) > 0; at += size) {
        if (poll(&cancel, 1, 0) > 0)
            return asb_cancelled(err);
        asb_sha256_add(&hash, chunk, (size_t)size);
    }
    if (size < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return asb_fail_errno(err, -errno, "cannot read a layer of %s", source->reference->name);
    return compare(source, digest, asb_sha256_finish(&hash, hex), err);
}

int asb_source_open_layer(asb_source *source, const asb_blob *blob, const asb_staging *staging,
                          asb_pull_progress *progress, asb_error *err)
{
    ASB_AUTO_CLOSE int fd = get_own_copy(source, blob, staging, progress, err);
    if (fd < 0)
        return fd;
    int r = check_layer(source, fd, blob->digest, err);
    if (r < 0)
        return r;
    return ASB_TAKE(fd, -1);
}
