/*
 * The store of images and snapshots, $XDG_DATA_HOME/agent-sandbox:
 *
 *     format              its version
 *     layers/KEY/fs       one lower layer of an overlay; beside it, `parent` and `size`
 *     names/HASH          the record of one image or snapshot, as JSON
 *     staging/NAME        work in progress, locked by the process that does it
 *
 * A layer or a record is made in staging/ and renamed into place, so what exists is whole. A layer
 * stays while a record lists it, or while a process holds it or a layer above it.
 */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "base/error.h"
#include "base/sha256.h"

typedef struct {
    char path[PATH_MAX];
    int fd;
} asb_store;

#define ASB_STORE_CLOSED ((asb_store){ .fd = -1 })
#define ASB_AUTO_STORE ASB_AUTO(asb_store_close)

/* Creates the store if need be. Refuses one that others can enter, or of a later format. */
int asb_store_open(asb_store *ret, asb_error *err);

/* The same, but -ENOENT where there is none yet. */
int asb_store_open_existing(asb_store *ret, asb_error *err);
void asb_store_close(asb_store *store);

/*
 * For this folder's files: keeps pruning out (LOCK_SH), or new holds and layers (LOCK_EX), until
 * the descriptor that it returns is closed.
 */
int asb_store_lock(const asb_store *store, int how, asb_error *err);

/* Writes a new file and waits until it is on the disk. Returns 0 or a negative errno. */
int asb_store_write_file(int dir_fd, const char *name, const char *text);

/* staging.c */

typedef struct {
    char path[PATH_MAX]; /* an empty folder to work in */
    int fd;
    int lock_fd;
} asb_staging;

#define ASB_STAGING_CLOSED ((asb_staging){ .fd = -1, .lock_fd = -1 })
#define ASB_AUTO_STAGING ASB_AUTO(asb_staging_close)

/* Waits while another process works under the same `name`. NULL picks a name of its own. */
int asb_staging_open(const asb_store *store, const char *name, int cancel_fd, asb_staging *ret,
                     asb_error *err);

/* Removes whatever is still in it. */
void asb_staging_close(asb_staging *staging);

/* Removes the work of processes that have gone. Returns how many folders that was. */
int asb_staging_sweep(const asb_store *store);

/* layers.c. A key is a SHA-256 in hex that stands for the layer and all those below it. */

bool asb_layer_key_valid(const char *key);
int asb_layer_path(const asb_store *store, const char *key, char ret_path[PATH_MAX]);

/* A descriptor that keeps the layer and those below it while it is open; -ENOENT if it is gone. */
int asb_layer_hold(const asb_store *store, const char *key);

/*
 * Makes a layer of the folder `fs` in `staging`, which nothing may be writing to any more, and
 * holds it. `parent` is the key of the layer below, which the caller holds, or NULL.
 */
int asb_layer_publish(const asb_store *store, const asb_staging *staging, const char *key,
                      const char *parent, uint64_t size_bytes, asb_error *err);

/* The same, but the caller must syncfs() before any record lists it. For a key that is random. */
int asb_layer_publish_unsynced(const asb_store *store, const asb_staging *staging, const char *key,
                               const char *parent, uint64_t size_bytes, asb_error *err);

/* The reverse of asb_layer_path(); false for a folder that is no layer of this store. */
bool asb_layer_key_of(const asb_store *store, const char *path, char ret_key[ASB_SHA256_HEX]);

uint64_t asb_layer_size(const asb_store *store, const char *key);

/* The key of the layer below; false for the lowest. */
bool asb_layer_parent(const asb_store *store, const char *key, char ret_key[ASB_SHA256_HEX]);

/*
 * records.c. Every record has "kind" ("image" or "snapshot"), "name", "created" (seconds since
 * 1970) and "layers", the keys of all that it needs. Its kind decides the rest.
 */

/* -ENOENT, with `err` untouched, when there is none. */
int asb_record_read(const asb_store *store, const char *kind, const char *name, json_t **ret,
                    asb_error *err);

/* Sets its "created". The caller holds its layers. -EEXIST for one that exists, unless `replace`.
 */
int asb_record_write(const asb_store *store, json_t *record, bool replace, asb_error *err);

/* 0, -ENOENT or another negative errno. */
int asb_record_remove(const asb_store *store, const char *kind, const char *name);

/* An array of them all. */
int asb_record_list(const asb_store *store, json_t **ret, asb_error *err);

/* One of a record's strings, or "". */
const char *asb_record_text(const json_t *record, const char *key);

/* prune.c */

typedef struct {
    uint64_t layers, bytes;
} asb_pruned;

/* Removes every layer that no record lists and no process holds. */
int asb_store_prune(const asb_store *store, asb_pruned *ret, asb_error *err);

/* The same, but only those in the array `keys`, and such layers above them. */
int asb_store_prune_among(const asb_store *store, const json_t *keys, asb_error *err);
