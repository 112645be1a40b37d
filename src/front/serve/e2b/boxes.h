/*
 * The open sandboxes. The list holds one reference to each, and so does every request, command and
 * cell that is using it. Ending one takes it off the list and kills it, which wakes those users;
 * the last of them closes it.
 */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/sha256.h"
#include "base/strv.h"
#include "core/policy/policy.h"
#include "front/serve/e2b/shelf.h"
#include "front/serve/http/request.h"
#include "front/serve/tasks.h"
#include "sandbox/freeze.h"

#define ASB_E2B_HOME "/home/user"

enum { ASB_BOX_ID_LENGTH = 20 };

typedef struct asb_box {
    char id[ASB_BOX_ID_LENGTH + 1];
    uint64_t serial;                   /* rises with each sandbox */
    json_t *terms;                     /* see terms.h */
    asb_strv env;                      /* for every command and cell */
    int64_t started_ms, latest_end_ms; /* calendar times; the second is the operator's bound */
    _Atomic int64_t ends_ms;

    /* NULL in a paused box of which only the files are left. It never changes once listed. */
    asb_sandbox *sandbox;
    asb_shelf *shelf; /* which removes its layers afterwards */

    /* Held to pause, resume, copy or end it, or to move its end. Taken before any other lock. */
    pthread_mutex_t turn;
    atomic_bool paused, tended; /* the second: a thread is seeing to its timeout */
    _Atomic int64_t expires_ms; /* of a paused one */
    asb_frozen *frozen;

    atomic_uint references;
    TAILQ_ENTRY(asb_box) link;
    atomic_bool listed;
    _Atomic uint64_t *place; /* the count that it is part of, or NULL */

    pthread_mutex_t lock; /* for the next five */
    LIST_HEAD(, asb_e2b_command) commands;
    LIST_HEAD(, asb_e2b_context) contexts;
    json_t *labels, *samples;
    json_t *uploads; /* or NULL: its keys are paths that were uploaded since the first watch */

    pthread_mutex_t watch_lock; /* for `watchers`, and held while one is read */
    json_t *watchers;
    atomic_uint watch_streams;

    char request_key[ASB_SHA256_HEX]; /* a digest of its create's Idempotency-Key, or "" */
} asb_box;

typedef struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(asb_box_list, asb_box) list; /* oldest first */
    _Atomic uint64_t count;                 /* of those that have a sandbox, or are opening one */
    uint64_t most;
    uint64_t last_serial;
    bool closed;
    asb_tasks *tasks;
    asb_shelf *shelf;
    char secret[65]; /* from which each sandbox's key is derived */
} asb_boxes;

int asb_boxes_init(asb_boxes *boxes, uint64_t most, asb_tasks *tasks, asb_shelf *shelf,
                   asb_error *err);

/* A box with a new id and no sandbox. `labels` may be NULL. */
int asb_box_new(json_t *terms, json_t *labels, asb_box **ret, asb_error *err);

/* Takes a place for the sandbox that it is about to get. -EMFILE when there are too many. */
int asb_boxes_reserve(asb_boxes *boxes, asb_box *box, asb_error *err);

/* Lists it, and in the same step ends `replaced`, which may be NULL. */
int asb_boxes_add(asb_boxes *boxes, asb_box *box, asb_box *replaced, asb_error *err);

/* A reference to the live or paused sandbox with this id, or NULL. */
asb_box *asb_boxes_find(asb_boxes *boxes, const char *id);

/* The same with its `turn` held, so that it stays the one with that id. */
asb_box *asb_boxes_take_turn(asb_boxes *boxes, const char *id);
void asb_box_end_turn(asb_box *box);
ASB_DEFINE_AUTO(asb_box, asb_box_end_turn)
#define ASB_AUTO_TURN ASB_AUTO(asb_box_end_turnp)

/* Moves its end to this calendar time, or to the operator's bound if that comes first. */
int asb_box_set_end(asb_box *box, int64_t ends_ms, asb_error *err);

static inline bool asb_box_has(const asb_box *box, const char *term)
{
    return json_is_true(json_object_get(box->terms, term));
}

static inline const char *asb_box_backend(const asb_box *box)
{
    return asb_sandbox_spec(box->sandbox)->backend->name;
}

/* Calls `visit` on each live or paused sandbox, oldest first, with the list locked. */
void asb_boxes_visit(asb_boxes *boxes, void (*visit)(void *userdata, asb_box *box), void *userdata);

uint64_t asb_boxes_count(asb_boxes *boxes);

/* Ends a sandbox to which the caller holds a reference. */
void asb_boxes_end(asb_boxes *boxes, asb_box *box);

/* Drops those that have ended by themselves. It does not block. */
void asb_boxes_reap(asb_boxes *boxes);

/* Ends every sandbox, and refuses any more. It does not block. */
void asb_boxes_end_all(asb_boxes *boxes);

asb_box *asb_box_hold(asb_box *box);
void asb_box_release(asb_box *box);
ASB_DEFINE_AUTO(asb_box, asb_box_release)
#define ASB_AUTO_BOX ASB_AUTO(asb_box_releasep)
