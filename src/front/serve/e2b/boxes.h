/*
 * The open sandboxes. The list holds one reference to each, and so does every request, command and
 * cell that is using it. Ending one takes it off the list and kills it, which wakes those users;
 * the last of them closes it.
 */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/strv.h"
#include "core/policy/policy.h"
#include "front/serve/http/request.h"
#include "front/serve/tasks.h"

#define ASB_E2B_HOME "/home/user"

enum { ASB_BOX_ID_LENGTH = 20 };

typedef struct asb_box {
    char id[ASB_BOX_ID_LENGTH + 1];
    uint64_t serial; /* rises with each sandbox */
    const char *profile;
    asb_sandbox *sandbox;
    json_t *metadata;
    asb_strv env; /* for every command and cell */
    int64_t started_ms;
    uint64_t latest_end_ns;  /* the operator's bound, or ASB_NEVER */
    _Atomic int64_t ends_ms; /* calendar time, for reporting; the library keeps the deadline */

    atomic_uint references;
    TAILQ_ENTRY(asb_box) link;
    bool listed; /* under the list's lock */

    pthread_mutex_t lock; /* for the two lists below */
    LIST_HEAD(, asb_e2b_command) commands;
    LIST_HEAD(, asb_e2b_context) contexts;
} asb_box;

typedef struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(, asb_box) list; /* oldest first */
    uint64_t count, most;       /* `count` includes those that are opening */
    uint64_t last_serial;
    bool closed;
    asb_tasks *tasks;
    char secret[65]; /* from which each sandbox's key is derived */
} asb_boxes;

int asb_boxes_init(asb_boxes *boxes, uint64_t most, asb_tasks *tasks, asb_error *err);

typedef struct {
    const asb_policy *policy;
    const char *profile;    /* outlives the sandbox */
    json_t *metadata, *env; /* objects of strings, or NULL */
    int64_t longest_ms;     /* however often its end is moved; negative: no bound */
} asb_box_order;

/* Opens and lists a sandbox, and gives a reference to it. -EMFILE when there are too many. */
int asb_boxes_open(asb_boxes *boxes, const asb_box_order *order, asb_box **ret, asb_error *err);

/* A reference to the live sandbox with this id, or NULL. */
asb_box *asb_boxes_find(asb_boxes *boxes, const char *id);

/* Calls `visit` on each live sandbox, oldest first, with the list locked. */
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
