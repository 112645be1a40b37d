/* Keeps a server's snapshots in the store, within its bounds. */
#include "front/serve/e2b/shelf.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/text.h"
#include "front/serve/lock.h"
#include "provision/snapshots/origin.h"
#include "provision/snapshots/snapshot.h"

enum { MOST_SERVERS = 1024, SWEEP_MS = 2000 };

/* With the shelf locked, or not yet shared. */
static int claim(asb_shelf *shelf, const asb_store *store, asb_error *err)
{
    const asb_serve_config *config = shelf->config;
    char owner[ASB_SHA256_HEX] = "local";
    if (config->token_given)
        asb_sha256_hex(owner, config->token, strlen(config->token));

    for (int number = 0; number < MOST_SERVERS; number++) {
        char file[64];
        snprintf(file, sizeof file, "serve-%.16s-%d.lock", owner, number);
        ASB_AUTO_CLOSE int fd = openat(store->fd, file, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
            return asb_fail_errno(err, -errno, "cannot write to the store");
        if (flock(fd, LOCK_EX | LOCK_NB) < 0)
            continue;
        snprintf(shelf->scope, sizeof shelf->scope, ASB_SHELF_PREFIX "%.16s-%d", owner, number);
        shelf->claim_fd = ASB_TAKE(fd, -1);
        return 0;
    }
    return asb_fail(err, -EBUSY, NULL, "%d other servers use the store", MOST_SERVERS);
}

void asb_shelf_init(asb_shelf *shelf, const asb_serve_config *config)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    *shelf = (asb_shelf){ .config = config, .lock = PTHREAD_MUTEX_INITIALIZER, .claim_fd = -1 };
    /* A failure shows at the first pause, which tries again. */
    if (config->max_sandboxes > 0 && asb_store_open_existing(&store, NULL) == 0)
        claim(shelf, &store, NULL);
}

/* Takes an object with "layers". */
static void sweep(void *loose)
{
    asb_origin_discard(loose);
    json_decref(loose);
}

void asb_shelf_discard(asb_shelf *shelf, const json_t *origin)
{
    if (!origin)
        return;
    asb_origin_discard(origin);
    ASB_LOCK(&shelf->lock);
    if (!shelf->loose[0])
        shelf->loose[0] = json_pack("{s[]}", "layers");
    json_array_extend(json_object_get(shelf->loose[0], "layers"),
                      json_object_get(origin, "layers"));
}

void asb_shelf_tend(asb_shelf *shelf, asb_tasks *tasks)
{
    /* A pause holds the lock while it reads the store, and the next tick will do. */
    if (asb_now_ns() < shelf->next_sweep_ns || pthread_mutex_trylock(&shelf->lock) != 0)
        return;
    json_t *due = shelf->loose[1];
    shelf->loose[1] = ASB_TAKE(shelf->loose[0], NULL);
    pthread_mutex_unlock(&shelf->lock);
    shelf->next_sweep_ns = asb_deadline_ns(SWEEP_MS);
    if (due && asb_tasks_start(tasks, sweep, due) < 0)
        sweep(due);
}

void asb_shelf_free(asb_shelf *shelf)
{
    sweep(shelf->loose[0]);
    sweep(shelf->loose[1]);
    asb_closep(&shelf->claim_fd);
}

asb_shelf_name asb_shelf_name_of(asb_shelf *shelf, const char *kind, const char *name)
{
    asb_shelf_name full;
    ASB_LOCK(&shelf->lock);
    const char *scope = shelf->claim_fd >= 0 ? shelf->scope : ASB_SHELF_PREFIX "none";
    snprintf(full.text, sizeof full.text, "%s/%s/%.128s", scope, kind, name);
    return full;
}

static bool is_ours(const asb_shelf *shelf, const json_t *record)
{
    const char *rest = asb_skip_prefix(asb_record_text(record, "name"), shelf->scope);
    return rest && rest[0] == '/';
}

/* Each layer counts once, and not at all if it is an image's or the operator's. */
static uint64_t bytes_held(const asb_shelf *shelf, const asb_store *store, json_t *records)
{
    json_auto_t *layers = json_object();
    size_t i, j;
    json_t *record, *key;
    json_array_foreach(records, i, record) {
        json_array_foreach(json_object_get(record, "layers"), j, key) {
            const char *text = json_string_value(key);
            if (text && !json_is_false(json_object_get(layers, text)))
                json_object_set_new(layers, text, json_boolean(is_ours(shelf, record)));
        }
    }
    uint64_t bytes = 0;
    const char *text;
    json_object_foreach(layers, text, key)
        if (json_is_true(key))
            bytes += asb_layer_size(store, text);
    return bytes;
}

static int take_room(asb_shelf *shelf, asb_error *err)
{
    const char *hint = "delete a snapshot, or kill a paused sandbox";
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *records = NULL;
    ASB_LOCK(&shelf->lock);

    int r = asb_store_open(&store, err);
    if (r == 0 && shelf->claim_fd < 0)
        r = claim(shelf, &store, err);
    if (r == 0)
        r = asb_record_list(&store, &records, err);
    if (r < 0)
        return r;
    uint64_t count = shelf->writing;
    for (size_t i = 0; i < json_array_size(records); i++)
        count += is_ours(shelf, json_array_get(records, i));
    if (count >= shelf->config->max_stored)
        return asb_fail(err, -EDQUOT, hint, "the server is at its --max-stored");
    if (bytes_held(shelf, &store, records) >= shelf->config->max_stored_bytes)
        return asb_fail(err, -EDQUOT, hint, "the server is at its --max-stored-size");
    shelf->writing++;
    return 0;
}

int asb_shelf_put(asb_shelf *shelf, const char *kind, const char *name, asb_sandbox *sandbox,
                  json_t *notes, asb_error *err)
{
    if (!notes)
        return asb_no_memory(err);
    int r = take_room(shelf, err);
    if (r < 0)
        return r;
    r = asb_snapshot_take_noted(sandbox, asb_shelf_name_of(shelf, kind, name).text, notes, err);
    ASB_LOCK(&shelf->lock);
    shelf->writing--;
    return r;
}

json_t *asb_shelf_get(asb_shelf *shelf, const char *kind, const char *name)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *record = NULL;
    if (asb_store_open_existing(&store, NULL) == 0)
        asb_record_read(&store, ASB_SNAPSHOT_KIND, asb_shelf_name_of(shelf, kind, name).text,
                        &record, NULL);
    return json_incref(json_object_get(record, "notes"));
}

json_t *asb_shelf_list(asb_shelf *shelf, const char *kind)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *records = NULL;
    if (asb_store_open_existing(&store, NULL) == 0)
        asb_record_list(&store, &records, NULL);

    const asb_shelf_name prefix = asb_shelf_name_of(shelf, kind, "");
    json_t *found = json_object();
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        const char *name = asb_skip_prefix(asb_record_text(record, "name"), prefix.text);
        if (name)
            json_object_set(found, name, json_object_get(record, "notes"));
    }
    return found;
}

int asb_shelf_remove(asb_shelf *shelf, const char *kind, const char *name)
{
    const asb_shelf_name full = asb_shelf_name_of(shelf, kind, name);
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *record = NULL;

    int r = asb_store_open_existing(&store, NULL);
    if (r == 0)
        r = asb_record_read(&store, ASB_SNAPSHOT_KIND, full.text, &record, NULL);
    if (r == 0)
        r = asb_record_remove(&store, ASB_SNAPSHOT_KIND, full.text);
    if (r == 0)
        asb_shelf_discard(shelf, record);
    return r;
}
