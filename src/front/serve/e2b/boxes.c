/* Keeps the list of open sandboxes. */
#include "front/serve/e2b/boxes.h"

#include "base/text.h"
#include "front/serve/e2b/contexts.h"
#include "front/serve/lock.h"

/* How long past its end a sandbox with "autoPause" lives, for the pause to begin. */
enum { PAUSE_GRACE_MS = 60000 };

int asb_boxes_init(asb_boxes *boxes, uint64_t most, asb_tasks *tasks, asb_shelf *shelf,
                   asb_error *err)
{
    *boxes = (asb_boxes){
        .lock = PTHREAD_MUTEX_INITIALIZER, .most = most, .tasks = tasks, .shelf = shelf
    };
    TAILQ_INIT(&boxes->list);
    int status = asb_random_hex(boxes->secret, sizeof boxes->secret);
    return status < 0 ? asb_fail_errno(err, status, "cannot make a secret") : 0;
}

asb_box *asb_box_hold(asb_box *box)
{
    box->references++;
    return box;
}

static void leave_place(asb_box *box)
{
    if (box->place)
        --*ASB_TAKE(box->place, NULL);
}

/* A resumed sandbox, or one whose snapshot was deleted, is the last to need its layers. */
static void close_sandbox(asb_sandbox *sandbox, asb_shelf *shelf)
{
    const char *text = asb_sandbox_policy(sandbox)->origin;
    json_auto_t *origin = text ? json_loads(text, 0, NULL) : NULL;
    asb_sandbox_close(sandbox);
    asb_shelf_discard(shelf, origin);
}

void asb_box_release(asb_box *box)
{
    if (--box->references > 0)
        return;
    asb_e2b_contexts_free(box);
    if (box->sandbox)
        close_sandbox(box->sandbox, box->shelf);
    asb_frozen_thaw(box->frozen);
    leave_place(box);
    json_decref(box->terms);
    json_decref(box->labels);
    json_decref(box->samples);
    json_decref(box->uploads);
    json_decref(box->watchers);
    asb_strv_free(&box->env);
    free(box);
}

int asb_box_new(json_t *terms, json_t *labels, asb_box **ret, asb_error *err)
{
    ASB_AUTO_BOX asb_box *box = malloc(sizeof *box);
    if (!box)
        return asb_no_memory(err);
    *box = (asb_box){ .references = 1,
                      .turn = PTHREAD_MUTEX_INITIALIZER,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .watch_lock = PTHREAD_MUTEX_INITIALIZER,
                      .latest_end_ms = INT64_MAX,
                      .terms = json_incref(terms),
                      .labels = json_is_object(labels) ? json_copy(labels) : json_object(),
                      .samples = json_array(),
                      .watchers = json_object() };
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(terms, "env"), name, value) {
        if (!name[0] || strchr(name, '=') || !json_is_string(value))
            return asb_usage(err, NULL, "'%s' is not a name for a variable", name);
        asb_strv_set_env(&box->env, name, json_string_value(value));
    }
    if (!terms || !box->labels || !box->samples || !box->watchers || box->env.failed ||
        asb_random_hex(box->id, sizeof box->id) < 0)
        return asb_no_memory(err);
    *ret = ASB_TAKE(box, NULL);
    return 0;
}

int asb_box_set_end(asb_box *box, int64_t ends_ms, asb_error *err)
{
    ends_ms = ASB_MIN(ends_ms, box->latest_end_ms);
    const int64_t grace_ms = asb_box_has(box, "autoPause") ? PAUSE_GRACE_MS : 0;
    const int64_t left_ms = ASB_MIN(ends_ms + grace_ms, box->latest_end_ms) - asb_calendar_ms();
    int r = asb_sandbox_set_lifetime(box->sandbox, (double)ASB_MAX(left_ms, 1) / 1000, err);
    if (r == 0)
        box->ends_ms = ends_ms;
    return r;
}

int asb_boxes_reserve(asb_boxes *boxes, asb_box *box, asb_error *err)
{
    ASB_LOCK(&boxes->lock);
    if (boxes->count >= boxes->most)
        return asb_fail(err, -EMFILE, "kill one, or wait for one to time out",
                        "the server is at its --max-sandboxes");
    boxes->count++;
    box->place = &boxes->count;
    box->shelf = boxes->shelf;
    return 0;
}

/* With the list locked. Its reference passes to the caller. */
static void unlist(asb_boxes *boxes, asb_box *box)
{
    TAILQ_REMOVE(&boxes->list, box, link);
    box->listed = false;
    leave_place(box);
}

static void kill_sandbox(const asb_box *box)
{
    if (box->sandbox)
        asb_sandbox_kill(box->sandbox);
}

int asb_boxes_add(asb_boxes *boxes, asb_box *box, asb_box *replaced, asb_error *err)
{
    if (replaced)
        kill_sandbox(replaced);
    ASB_LOCK(&boxes->lock);
    if (boxes->closed)
        return asb_fail(err, -ESHUTDOWN, NULL, "the server is shutting down");
    if (replaced && replaced->listed) {
        unlist(boxes, replaced);
        replaced->references--; /* the caller has another */
    }
    box->serial = box->serial ?: boxes->last_serial + 1;
    boxes->last_serial = ASB_MAX(boxes->last_serial, box->serial);
    box->listed = true;
    asb_box_hold(box);

    asb_box *earlier = TAILQ_LAST(&boxes->list, asb_box_list);
    while (earlier && earlier->serial > box->serial)
        earlier = TAILQ_PREV(earlier, asb_box_list, link);
    if (earlier)
        TAILQ_INSERT_AFTER(&boxes->list, earlier, box, link);
    else
        TAILQ_INSERT_HEAD(&boxes->list, box, link);
    return 0;
}

/* A paused one outlives its processes, since its files are stored. */
static bool exists(const asb_box *box)
{
    return box->paused || asb_sandbox_alive(box->sandbox);
}

asb_box *asb_boxes_find(asb_boxes *boxes, const char *id)
{
    asb_box *box;
    ASB_LOCK(&boxes->lock);
    TAILQ_FOREACH(box, &boxes->list, link)
    if (asb_streq(box->id, id) && exists(box))
        return asb_box_hold(box);
    return NULL;
}

asb_box *asb_boxes_take_turn(asb_boxes *boxes, const char *id)
{
    for (asb_box *box; (box = asb_boxes_find(boxes, id));) {
        pthread_mutex_lock(&box->turn);
        if (box->listed)
            return box;
        asb_box_end_turn(box);
    }
    return NULL;
}

void asb_box_end_turn(asb_box *box)
{
    pthread_mutex_unlock(&box->turn);
    asb_box_release(box);
}

void asb_boxes_visit(asb_boxes *boxes, void (*visit)(void *userdata, asb_box *box), void *userdata)
{
    asb_box *box;
    ASB_LOCK(&boxes->lock);
    TAILQ_FOREACH(box, &boxes->list, link)
    if (exists(box))
        visit(userdata, box);
}

uint64_t asb_boxes_count(asb_boxes *boxes)
{
    return boxes->count;
}

void asb_boxes_end(asb_boxes *boxes, asb_box *box)
{
    kill_sandbox(box);
    ASB_LOCK(&boxes->lock);
    if (box->listed) {
        unlist(boxes, box);
        box->references--;
    }
}

static void finish(void *userdata)
{
    asb_box *box = userdata;
    kill_sandbox(box);
    asb_box_release(box);
}

/* Closing can take seconds on an engine, so each gets a thread. */
static void drop(asb_boxes *boxes, bool live_ones_too)
{
    ASB_LOCK(&boxes->lock);
    boxes->closed |= live_ones_too;
    for (asb_box *box = TAILQ_FIRST(&boxes->list), *next; box; box = next) {
        next = TAILQ_NEXT(box, link);
        if (!live_ones_too && exists(box))
            continue;
        unlist(boxes, box);
        if (asb_tasks_start(boxes->tasks, finish, box) < 0)
            finish(box);
    }
}

void asb_boxes_reap(asb_boxes *boxes)
{
    drop(boxes, false);
}

void asb_boxes_end_all(asb_boxes *boxes)
{
    drop(boxes, true);
}
