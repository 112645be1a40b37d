/* Pauses and resumes sandboxes. */
#include "front/serve/e2b/pause.h"

#include <stdio.h>

#include "front/serve/e2b/labels.h"
#include "front/serve/e2b/terms.h"
#include "front/serve/routes.h"
#include "provision/store/store.h"

static const int64_t LONGEST_PAUSE_MS = (int64_t)30 * 24 * 3600 * 1000;

static json_t *notes_of(const asb_server *server, asb_box *box)
{
    /* clang-format off */
    return json_pack("{sO,so,ss,sI,sI,sI,sI,sI}",
        "terms", box->terms,
        "labels", asb_labels_copy(box),
        "secret", server->boxes.secret,
        "serial", (json_int_t)box->serial,
        "started", (json_int_t)box->started_ms,
        "ends", (json_int_t)box->ends_ms,
        "latestEnd", (json_int_t)box->latest_end_ms,
        "expires", (json_int_t)box->expires_ms);
    /* clang-format on */
}

/* A paused box without a sandbox. */
static int box_of(const char *id, const json_t *notes, asb_box **ret, asb_error *err)
{
    int r =
        asb_box_new(json_object_get(notes, "terms"), json_object_get(notes, "labels"), ret, err);
    if (r < 0)
        return r;
    asb_box *box = *ret;
    snprintf(box->id, sizeof box->id, "%s", id);
    box->serial = (uint64_t)json_integer_value(json_object_get(notes, "serial"));
    box->started_ms = json_integer_value(json_object_get(notes, "started"));
    box->ends_ms = json_integer_value(json_object_get(notes, "ends"));
    box->latest_end_ms = json_integer_value(json_object_get(notes, "latestEnd"));
    box->expires_ms = json_integer_value(json_object_get(notes, "expires"));
    box->paused = true;
    return 0;
}

void asb_e2b_recall_paused(asb_server *server)
{
    json_auto_t *all = asb_shelf_list(&server->shelf, ASB_SHELF_PAUSED);
    const char *id;
    json_t *notes;
    json_object_foreach(all, id, notes) {
        ASB_AUTO_BOX asb_box *box = NULL;
        const char *secret = asb_record_text(notes, "secret");
        if (strlen(secret) + 1 != sizeof server->boxes.secret || box_of(id, notes, &box, NULL) < 0)
            continue;
        /* So that the tokens which clients hold go on working. */
        memcpy(server->boxes.secret, secret, sizeof server->boxes.secret);
        asb_boxes_add(&server->boxes, box, NULL, NULL);
    }
}

static int shelve(asb_server *server, asb_box *box, const json_t *notes, asb_error *err)
{
    int r = asb_sandbox_freeze(box->sandbox, &box->frozen, err);
    if (r < 0)
        return r;
    const int64_t left_ms = ASB_MAX(box->expires_ms - asb_calendar_ms(), 1);
    r = asb_sandbox_set_lifetime(box->sandbox, (double)left_ms / 1000, err);
    if (r < 0)
        return r;
    return asb_shelf_put(&server->shelf, ASB_SHELF_PAUSED, box->id, box->sandbox, (json_t *)notes,
                         err);
}

/* The caller has the box's turn. After a failure it runs on as before. */
static int pause_box(asb_server *server, asb_box *box, bool keep_processes, asb_error *err)
{
    ASB_AUTO_BOX asb_box *files_only = NULL;
    box->expires_ms = ASB_MIN(asb_calendar_ms() + LONGEST_PAUSE_MS, box->latest_end_ms);
    /* First, so that no new call writes behind the snapshot's back. */
    box->paused = true;
    json_auto_t *notes = notes_of(server, box);

    int r = keep_processes ? 0 : box_of(box->id, notes, &files_only, err);
    if (r == 0)
        r = shelve(server, box, notes, err);
    if (r < 0) {
        asb_box_set_end(box, box->ends_ms, NULL);
        asb_frozen_thaw(ASB_TAKE(box->frozen, NULL));
        box->paused = false;
        return r;
    }
    return files_only ? asb_boxes_add(&server->boxes, files_only, box, err) : 0;
}

void asb_e2b_pause(asb_server *server, asb_request *request, asb_box *found)
{
    json_auto_t *body = asb_request_json(request);
    bool memory = true;
    if (!body || !asb_request_read(request, body, { "memory", .flag = &memory }))
        return;
    asb_error error;
    ASB_AUTO_TURN asb_box *box = asb_boxes_take_turn(&server->boxes, found->id);
    if (!box)
        asb_reply_problem(request, MHD_HTTP_NOT_FOUND, "the sandbox %s has ended", found->id);
    else if (box->paused)
        asb_reply_problem(request, MHD_HTTP_CONFLICT, "the sandbox %s is already paused", box->id);
    else if (!asb_e2b_check_keeping(request, asb_box_backend(box), "pausing"))
        return;
    else if (pause_box(server, box, memory, &error) < 0)
        asb_e2b_reply_refusal(request, &error);
    else
        asb_reply(request, MHD_HTTP_NO_CONTENT, NULL, "", 0);
}

static int reopen(asb_server *server, asb_box *old, int64_t timeout_ms, asb_box **ret,
                  asb_error *err)
{
    const asb_e2b_source source = { asb_shelf_name_of(&server->shelf, ASB_SHELF_PAUSED, old->id) };
    json_auto_t *notes = notes_of(server, old);
    ASB_AUTO_BOX asb_box *box = NULL;

    int r = box_of(old->id, notes, &box, err);
    if (r == 0)
        r = asb_boxes_reserve(&server->boxes, box, err);
    if (r == 0)
        r = asb_e2b_open(server, box, &source, err);
    if (r == 0)
        r = asb_box_set_end(box, asb_calendar_ms() + timeout_ms, err);
    if (r < 0)
        return r;
    /* Before it is listed, or this could remove the files of its next pause. */
    asb_shelf_remove(&server->shelf, ASB_SHELF_PAUSED, box->id);
    box->paused = false;
    r = asb_boxes_add(&server->boxes, box, old, err);
    if (r == 0)
        *ret = ASB_TAKE(box, NULL);
    return r;
}

int asb_e2b_wake(asb_server *server, const char *id, uint64_t timeout_ms, asb_box **ret,
                 asb_error *err)
{
    ASB_AUTO_TURN asb_box *box = asb_boxes_take_turn(&server->boxes, id);
    if (!box)
        return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "the sandbox has ended");
    if (box->paused) {
        const int64_t ends_ms = asb_calendar_ms() + (int64_t)timeout_ms;
        if (!box->sandbox || asb_box_set_end(box, ends_ms, NULL) < 0)
            return reopen(server, box, (int64_t)timeout_ms, ret, err);
        asb_shelf_remove(&server->shelf, ASB_SHELF_PAUSED, id);
        asb_frozen_thaw(ASB_TAKE(box->frozen, NULL));
        box->paused = false;
    }
    *ret = asb_box_hold(box);
    return 0;
}

asb_box *asb_e2b_reach(asb_server *server, const char *id)
{
    ASB_AUTO_BOX asb_box *box = asb_boxes_find(&server->boxes, id);
    if (!box || !box->paused)
        return ASB_TAKE(box, NULL);
    asb_box *running = NULL;
    const json_int_t timeout_ms = json_integer_value(json_object_get(box->terms, "timeout"));
    if (asb_box_has(box, "autoResume") && !server->draining)
        asb_e2b_wake(server, id, (uint64_t)timeout_ms, &running, NULL);
    return running;
}

/* The caller has the box's turn. */
static void destroy_box(asb_server *server, asb_box *box)
{
    if (box->paused)
        asb_shelf_remove(&server->shelf, ASB_SHELF_PAUSED, box->id);
    asb_boxes_end(&server->boxes, box);
}

void asb_e2b_destroy(asb_server *server, const char *id)
{
    ASB_AUTO_TURN asb_box *box = asb_boxes_take_turn(&server->boxes, id);
    if (box)
        destroy_box(server, box);
}

static bool is_due(const asb_box *box)
{
    if (box->paused)
        return asb_calendar_ms() >= box->expires_ms;
    return asb_box_has(box, "autoPause") && asb_calendar_ms() >= box->ends_ms;
}

typedef struct {
    asb_server *server;
    char id[ASB_BOX_ID_LENGTH + 1];
} errand;

static void see_to(void *userdata)
{
    ASB_AUTO_FREE errand *work = userdata;
    asb_server *server = work->server;
    ASB_AUTO_TURN asb_box *box = asb_boxes_take_turn(&server->boxes, work->id);
    if (!box)
        return;
    /* Again, because a client may have moved its end. One that cannot be paused has timed out. */
    if (is_due(box) &&
        (box->paused || pause_box(server, box, asb_box_has(box, "autoPauseMemory"), NULL) < 0))
        destroy_box(server, box);
    box->tended = false;
}

static void start_if_due(void *userdata, asb_box *box)
{
    errand *work = !box->tended && is_due(box) ? malloc(sizeof *work) : NULL;
    if (!work)
        return;
    work->server = userdata;
    memcpy(work->id, box->id, sizeof work->id);
    box->tended = true;
    if (asb_tasks_start(&work->server->tasks, see_to, work) < 0) {
        box->tended = false;
        free(work);
    }
}

void asb_e2b_tend_paused(asb_server *server)
{
    asb_boxes_visit(&server->boxes, start_if_due, server);
}
