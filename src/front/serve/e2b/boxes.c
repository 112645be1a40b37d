/* Keeps the list of open sandboxes. */
#include "front/serve/e2b/boxes.h"

#include "base/clock.h"
#include "base/text.h"
#include "front/serve/e2b/contexts.h"
#include "front/serve/lock.h"

int asb_boxes_init(asb_boxes *boxes, uint64_t most, asb_tasks *tasks, asb_error *err)
{
    *boxes = (asb_boxes){ .lock = PTHREAD_MUTEX_INITIALIZER, .most = most, .tasks = tasks };
    TAILQ_INIT(&boxes->list);
    int status = asb_random_hex(boxes->secret, sizeof boxes->secret);
    return status < 0 ? asb_fail_errno(err, status, "cannot make a secret") : 0;
}

asb_box *asb_box_hold(asb_box *box)
{
    box->references++;
    return box;
}

void asb_box_release(asb_box *box)
{
    if (--box->references > 0)
        return;
    asb_e2b_contexts_free(box);
    asb_sandbox_close(box->sandbox);
    json_decref(box->metadata);
    asb_strv_free(&box->env);
    free(box);
}

static int open_box(const asb_box_order *order, asb_box **ret, asb_error *err)
{
    ASB_AUTO_BOX asb_box *box = malloc(sizeof *box);
    if (!box)
        return asb_no_memory(err);
    *box = (asb_box){ .references = 1,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .profile = order->profile,
                      .metadata = json_incref(order->metadata) ?: json_object() };
    const char *name;
    json_t *value;
    json_object_foreach(order->env, name, value) {
        if (!name[0] || strchr(name, '='))
            return asb_usage(err, NULL, "'%s' is not a name for a variable", name);
        asb_strv_set_env(&box->env, name, json_string_value(value));
    }
    if (!box->metadata || box->env.failed || asb_random_hex(box->id, sizeof box->id) < 0)
        return asb_no_memory(err);
    int status = asb_sandbox_open(order->policy, &box->sandbox, err);
    if (status < 0)
        return status;
    box->started_ms = asb_calendar_ms();
    box->latest_end_ns = asb_deadline_ns(order->longest_ms);
    box->ends_ms = box->started_ms + (int64_t)order->policy->lifetime_ms;
    *ret = ASB_TAKE(box, NULL);
    return 0;
}

static bool take_place(asb_boxes *boxes)
{
    ASB_LOCK(&boxes->lock);
    if (boxes->count >= boxes->most)
        return false;
    boxes->count++;
    return true;
}

/* Puts `box` in the place that was taken for it. False gives the place back. */
static bool fill_place(asb_boxes *boxes, asb_box *box)
{
    ASB_LOCK(&boxes->lock);
    if (!box || boxes->closed) {
        boxes->count--;
        return false;
    }
    box->serial = ++boxes->last_serial;
    box->listed = true;
    asb_box_hold(box);
    TAILQ_INSERT_TAIL(&boxes->list, box, link);
    return true;
}

int asb_boxes_open(asb_boxes *boxes, const asb_box_order *order, asb_box **ret, asb_error *err)
{
    if (!take_place(boxes))
        return asb_fail(err, -EMFILE, "kill one, or wait for one to time out",
                        "the server is at its --max-sandboxes");
    ASB_AUTO_BOX asb_box *box = NULL;
    int status = open_box(order, &box, err);
    if (!fill_place(boxes, box))
        return status ?: asb_fail(err, -ESHUTDOWN, NULL, "the server is shutting down");
    *ret = ASB_TAKE(box, NULL);
    return 0;
}

asb_box *asb_boxes_find(asb_boxes *boxes, const char *id)
{
    asb_box *box;
    ASB_LOCK(&boxes->lock);
    TAILQ_FOREACH(box, &boxes->list, link)
    if (asb_streq(box->id, id) && asb_sandbox_alive(box->sandbox))
        return asb_box_hold(box);
    return NULL;
}

void asb_boxes_visit(asb_boxes *boxes, void (*visit)(void *userdata, asb_box *box), void *userdata)
{
    asb_box *box;
    ASB_LOCK(&boxes->lock);
    TAILQ_FOREACH(box, &boxes->list, link)
    if (asb_sandbox_alive(box->sandbox))
        visit(userdata, box);
}

uint64_t asb_boxes_count(asb_boxes *boxes)
{
    ASB_LOCK(&boxes->lock);
    return boxes->count;
}

/* With the list locked. Its reference passes to the caller. */
static void unlist(asb_boxes *boxes, asb_box *box)
{
    TAILQ_REMOVE(&boxes->list, box, link);
    box->listed = false;
    boxes->count--;
}

void asb_boxes_end(asb_boxes *boxes, asb_box *box)
{
    asb_sandbox_kill(box->sandbox);
    ASB_LOCK(&boxes->lock);
    if (box->listed) {
        unlist(boxes, box);
        box->references--;
    }
}

static void finish(void *userdata)
{
    asb_box *box = userdata;
    asb_sandbox_kill(box->sandbox);
    asb_box_release(box);
}

/* Closing can take seconds on an engine, so each gets a thread. */
static void drop(asb_boxes *boxes, bool live_ones_too)
{
    ASB_LOCK(&boxes->lock);
    boxes->closed |= live_ones_too;
    for (asb_box *box = TAILQ_FIRST(&boxes->list), *next; box; box = next) {
        next = TAILQ_NEXT(box, link);
        if (!live_ones_too && asb_sandbox_alive(box->sandbox))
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
