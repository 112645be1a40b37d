/* The store's layers: publishing one, and holding it against pruning. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/io.h"
#include "base/path.h"
#include "provision/store/store.h"

bool asb_layer_key_valid(const char *key)
{
    const size_t digits = ASB_SHA256_HEX - 1;
    return key && strlen(key) == digits && strspn(key, "0123456789abcdef") == digits;
}

int asb_layer_path(const asb_store *store, const char *key, char ret_path[PATH_MAX])
{
    return asb_path_format(ret_path, "%s/layers/%s/fs", store->path, key);
}

bool asb_layer_key_of(const asb_store *store, const char *path, char ret_key[ASB_SHA256_HEX])
{
    const char *within = asb_path_within(path, store->path);
    const char *key = within ? asb_skip_prefix(within, "layers/") : NULL;
    if (!key)
        return false;
    snprintf(ret_key, ASB_SHA256_HEX, "%s", key);
    return asb_layer_key_valid(ret_key) && asb_streq(key + strlen(ret_key), "/fs");
}

static int hold_folder(int dir_fd, const char *path)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

int asb_layer_hold(const asb_store *store, const char *key)
{
    char path[PATH_MAX];

    if (!asb_layer_key_valid(key))
        return -EINVAL;
    snprintf(path, sizeof path, "layers/%s", key);
    ASB_AUTO_CLOSE int lock_fd = asb_store_lock(store, LOCK_SH, NULL);
    if (lock_fd < 0)
        return lock_fd;
    return hold_folder(store->fd, path);
}

/* With no fsync(): the whole layer is synced at once, or need not be. */
static int write_fact(int layer_fd, const char *name, const char *text)
{
    ASB_AUTO_CLOSE int fd = asb_create_beneath(layer_fd, name, 0600);
    if (fd < 0)
        return fd;
    return asb_write_all(fd, text, strlen(text));
}

static int describe(int layer_fd, const char *parent, uint64_t size_bytes)
{
    char size[24];

    snprintf(size, sizeof size, "%" PRIu64, size_bytes);
    int r = write_fact(layer_fd, "size", size);
    if (r < 0 || !parent)
        return r;
    return write_fact(layer_fd, "parent", parent);
}

static int move_in(const asb_store *store, const asb_staging *staging, const char *key)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "layers/%s", key);
    ASB_AUTO_CLOSE int lock_fd = asb_store_lock(store, LOCK_SH, NULL);
    if (lock_fd < 0)
        return lock_fd;
    return asb_checked(renameat(AT_FDCWD, staging->path, store->fd, path));
}

static int publish(const asb_store *store, const asb_staging *staging, const char *key,
                   const char *parent, uint64_t size_bytes, bool synced, asb_error *err)
{
    /* Held before it has its name, so that no moment exists at which it could be pruned. */
    ASB_AUTO_CLOSE int hold_fd = hold_folder(staging->fd, ".");
    int r = ASB_MIN(hold_fd, 0);
    if (r == 0)
        r = describe(staging->fd, parent, size_bytes);
    /* The data reaches the disk before the name does, or a power cut could leave empty files. */
    if (r == 0 && synced)
        r = asb_checked(syncfs(staging->fd));
    if (r == 0)
        r = move_in(store, staging, key);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot store a layer in '%s'", store->path);
    return ASB_TAKE(hold_fd, -1);
}

int asb_layer_publish(const asb_store *store, const asb_staging *staging, const char *key,
                      const char *parent, uint64_t size_bytes, asb_error *err)
{
    return publish(store, staging, key, parent, size_bytes, true, err);
}

int asb_layer_publish_unsynced(const asb_store *store, const asb_staging *staging, const char *key,
                               const char *parent, uint64_t size_bytes, asb_error *err)
{
    return publish(store, staging, key, parent, size_bytes, false, err);
}

static int read_fact(const asb_store *store, const char *key, const char *name, char *out,
                     size_t out_size)
{
    char path[PATH_MAX];

    int r = asb_path_format(path, "layers/%s/%s", key, name);
    if (r < 0)
        return r;
    return asb_read_text(store->fd, path, out, out_size);
}

uint64_t asb_layer_size(const asb_store *store, const char *key)
{
    char text[24];

    if (read_fact(store, key, "size", text, sizeof text) < 0)
        return 0;
    return asb_keyed_number(text, "");
}

bool asb_layer_parent(const asb_store *store, const char *key, char ret_key[ASB_SHA256_HEX])
{
    return read_fact(store, key, "parent", ret_key, ASB_SHA256_HEX) > 0 &&
           asb_layer_key_valid(ret_key);
}
