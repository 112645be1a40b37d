/*
 * What a server keeps in the store: its clients' snapshots, and the files of paused sandboxes. Each
 * is a snapshot named SCOPE/KIND/NAME, whose record has "notes" of ours.
 *
 * Servers with one --token-file share a scope, as do all those that make their own token. A lock
 * gives it to one server at a time, and a second takes the next of a numbered series.
 */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "front/serve/serve.h"
#include "front/serve/tasks.h"

#define ASB_SHELF_PREFIX "e2b/"
#define ASB_SHELF_PAUSED "paused"
#define ASB_SHELF_SAVED "saved"

typedef struct {
    const asb_serve_config *config;
    pthread_mutex_t lock;
    int claim_fd; /* -1 until there is a store */
    char scope[40];
    uint64_t writing; /* snapshots in progress, which count against the bound */

    /* Keys of layers to try again: those of this period, and those of the one before. */
    json_t *loose[2];
    uint64_t next_sweep_ns;
} asb_shelf;

typedef struct {
    char text[256];
} asb_shelf_name;

/* Creates no store, so that a server which keeps nothing needs no writable home. */
void asb_shelf_init(asb_shelf *shelf, const asb_serve_config *config);
void asb_shelf_free(asb_shelf *shelf);

/* The snapshot's name in the store. */
asb_shelf_name asb_shelf_name_of(asb_shelf *shelf, const char *kind, const char *name);

/* Replaces any of that name. -EDQUOT at the operator's bounds. */
int asb_shelf_put(asb_shelf *shelf, const char *kind, const char *name, asb_sandbox *sandbox,
                  json_t *notes, asb_error *err);

/* The notes of one, or NULL; and an object of them all, by name. */
json_t *asb_shelf_get(asb_shelf *shelf, const char *kind, const char *name);
json_t *asb_shelf_list(asb_shelf *shelf, const char *kind);

/* 0, -ENOENT or another negative errno. Layers that a sandbox stands on go when it does. */
int asb_shelf_remove(asb_shelf *shelf, const char *kind, const char *name);

/*
 * Removes the layers of an origin that nothing needs, now and once more a little later. A child
 * that another thread is starting has a copy of every hold until it calls execve().
 */
void asb_shelf_discard(asb_shelf *shelf, const json_t *origin);

/* Starts those second tries when they are due. It does not block. */
void asb_shelf_tend(asb_shelf *shelf, asb_tasks *tasks);
