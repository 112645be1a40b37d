/*
 * Removing the layers that nothing needs.
 *
 * The store's lock keeps new holds and new layers out meanwhile. But a pull or a snapshot can still
 * write its record and then let go of its top layer. So the holds are read first and the records
 * second: a layer that passes from the one to the other is seen in at least one.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/path.h"
#include "provision/store/store.h"

typedef struct {
    const asb_store *store;
    const json_t *among; /* an array of the keys to consider, or NULL for all */
    json_t *unused;      /* the keys that may go, as an object's */
    int bin_fd;
    asb_pruned pruned;
} pruning;

static bool is_held(const asb_store *store, const char *key)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "layers/%s", key);
    ASB_AUTO_CLOSE int fd = openat(store->fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0;
}

static int add_layer(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    if (asb_layer_key_valid(name) && json_object_set_new(userdata, name, json_null()) < 0)
        return -ENOMEM;
    return 0;
}

static int list_layers(const asb_store *store, json_t *keys)
{
    ASB_AUTO_CLOSE int fd = openat(store->fd, "layers", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    return asb_each_entry(fd, add_layer, keys);
}

static void keep_with_parents(pruning *work, const char *top)
{
    char key[ASB_SHA256_HEX], parent[ASB_SHA256_HEX];

    snprintf(key, sizeof key, "%s", top);
    json_object_del(work->unused, key);
    while (asb_layer_parent(work->store, key, parent) && json_object_del(work->unused, parent) == 0)
        memcpy(key, parent, sizeof key);
}

static void keep_held(pruning *work, json_t *layers)
{
    const char *key;
    json_t *value;

    json_object_foreach(layers, key, value)
        if (is_held(work->store, key))
            keep_with_parents(work, key);
}

static int keep_named(pruning *work, asb_error *err)
{
    json_auto_t *records = NULL;

    int r = asb_record_list(work->store, &records, err);
    for (size_t i = 0; r == 0 && i < json_array_size(records); i++) {
        const json_t *keys = json_object_get(json_array_get(records, i), "layers");
        for (size_t k = 0; k < json_array_size(keys); k++)
            keep_with_parents(work, json_string_value(json_array_get(keys, k)));
    }
    return r;
}

/* No layer may be left whose parent is gone, even by a crash: so one goes after its children. */
static int move_to_bin(pruning *work, const char *key, json_t *layers)
{
    char path[PATH_MAX], parent[ASB_SHA256_HEX];
    const char *other;
    json_t *value;

    if (json_object_del(work->unused, key) < 0)
        return 0;
    json_object_foreach(layers, other, value) {
        bool is_child = json_object_get(work->unused, other) &&
                        asb_layer_parent(work->store, other, parent) && asb_streq(parent, key);
        int r = is_child ? move_to_bin(work, other, layers) : 0;
        if (r < 0)
            return r;
    }
    uint64_t size_bytes = asb_layer_size(work->store, key);
    snprintf(path, sizeof path, "layers/%s", key);
    if (renameat(work->store->fd, path, work->bin_fd, key) < 0)
        return asb_errno();
    work->pruned.layers++;
    work->pruned.bytes += size_bytes;
    return 0;
}

static bool is_considered(const pruning *work, const char *key)
{
    for (size_t i = 0; i < json_array_size(work->among); i++)
        if (asb_streq(json_string_value(json_array_get(work->among, i)), key))
            return true;
    return !work->among;
}

static int bin_unused(pruning *work, asb_error *err)
{
    json_auto_t *layers = json_object();
    const char *key;
    json_t *value;

    ASB_AUTO_CLOSE int lock_fd = asb_store_lock(work->store, LOCK_EX, err);
    if (lock_fd < 0)
        return lock_fd;
    int r = list_layers(work->store, layers);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot read '%s/layers'", work->store->path);
    if (json_object_update(work->unused, layers) < 0)
        return asb_no_memory(err);
    keep_held(work, layers);
    r = keep_named(work, err);
    if (r < 0)
        return r;
    json_object_foreach(layers, key, value) {
        r = is_considered(work, key) ? move_to_bin(work, key, layers) : 0;
        if (r < 0)
            return asb_fail_errno(err, r, "cannot remove '%s/layers/%s'", work->store->path, key);
    }
    return 0;
}

static int prune(const asb_store *store, const json_t *among, asb_pruned *ret, asb_error *err)
{
    /* The slow part, emptying the bin, comes after the store's lock has been given back. */
    ASB_AUTO_STAGING asb_staging bin = ASB_STAGING_CLOSED;
    json_auto_t *unused = json_object();

    asb_staging_sweep(store);
    int r = asb_staging_open(store, NULL, -1, &bin, err);
    if (r < 0)
        return r;
    pruning work = { .store = store, .among = among, .unused = unused, .bin_fd = bin.fd };
    r = bin_unused(&work, err);
    *ret = work.pruned;
    return r;
}

int asb_store_prune(const asb_store *store, asb_pruned *ret, asb_error *err)
{
    return prune(store, NULL, ret, err);
}

int asb_store_prune_among(const asb_store *store, const json_t *keys, asb_error *err)
{
    return prune(store, keys, &(asb_pruned){ 0 }, err);
}
