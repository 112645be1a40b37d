/* E2B's calls that copy a sandbox's files: snapshots and forks. */
#include <stdio.h>

#include "agent_sandbox/snapshot.h"
#include "base/text.h"
#include "front/serve/e2b/labels.h"
#include "front/serve/e2b/terms.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"
#include "provision/store/store.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-:"

enum { LONGEST_NAME = 60, MOST_FORKS = 100, DEFAULT_PAGE = 100 };

/* False after answering. */
static bool can_be_copied(asb_request *request, const asb_box *box, const char *what)
{
    if (!box->paused)
        return asb_e2b_check_keeping(request, asb_box_backend(box), what);
    asb_reply_problem(request, MHD_HTTP_CONFLICT, "the sandbox %s is paused; resume it first",
                      box->id);
    return false;
}

static json_t *describe(const char *name)
{
    return json_pack("{ss,s[s]}", "snapshotID", name, "names", name);
}

/* False after answering. */
static bool check_name(const asb_server *server, asb_request *request, const char *name)
{
    if (!name[0] || strlen(name) > LONGEST_NAME || name[strspn(name, NAME_CHARACTERS)])
        asb_reply_problem(
            request, MHD_HTTP_BAD_REQUEST,
            "a snapshot's name is up to %d letters, digits and any of _.-:", LONGEST_NAME);
    else if (asb_server_find_offer(server, asb_e2b_template_name(server, name)))
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST,
                          "'%s' is the name of a template; choose another", name);
    return !request->status;
}

void asb_e2b_snapshot(asb_server *server, asb_request *request, asb_box *box)
{
    char unnamed[ASB_BOX_ID_LENGTH + 1] = "";
    const char *name = unnamed;
    asb_random_hex(unnamed, sizeof unnamed);
    json_auto_t *body = asb_request_json(request);
    if (!body || !asb_request_read(request, body, { "name", .text = &name }) ||
        !check_name(server, request, name) || !can_be_copied(request, box, "a snapshot"))
        return;
    asb_error error;
    json_auto_t *notes = json_pack("{ss,ss,so}", "profile", asb_record_text(box->terms, "profile"),
                                   "sandbox", box->id, "labels", asb_labels_copy(box));
    /* A pause in the middle would be undone when the snapshot continues the processes. */
    ASB_LOCK(&box->turn);
    if (asb_shelf_put(&server->shelf, ASB_SHELF_SAVED, name, box->sandbox, notes, &error) < 0)
        asb_e2b_reply_refusal(request, &error);
    else
        asb_reply_json(request, MHD_HTTP_CREATED, describe(name));
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void asb_e2b_list_snapshots(asb_server *server, asb_request *request)
{
    const char *of_sandbox = asb_request_query(request, "sandboxID");
    const char *named = asb_request_query(request, "name");
    const char *after = asb_request_query(request, "nextToken") ?: "";
    const size_t limit =
        strtoull(asb_request_query(request, "limit") ?: "0", NULL, 10) ?: DEFAULT_PAGE;

    json_auto_t *all = asb_shelf_list(&server->shelf, ASB_SHELF_SAVED);
    ASB_AUTO_STRV asb_strv names = { 0 };
    const char *name;
    json_t *notes;
    json_object_foreach(all, name, notes)
        if (strcmp(name, after) > 0 && (!named || asb_streq(named, name)) &&
            (!of_sandbox || asb_streq(of_sandbox, asb_record_text(notes, "sandbox"))))
            asb_strv_add(&names, name);
    if (names.count > 0)
        qsort((void *)names.items, names.count, sizeof *names.items, by_text);

    json_t *page = json_array();
    for (size_t i = 0; i < ASB_MIN(limit, names.count); i++)
        json_array_append_new(page, describe(names.items[i]));
    asb_reply_json(request, MHD_HTTP_OK, page);
    if (names.count > limit)
        asb_reply_header(request, "X-Next-Token", names.items[limit - 1]);
}

void asb_e2b_delete_snapshot(asb_server *server, asb_request *request)
{
    const int r = asb_shelf_remove(&server->shelf, ASB_SHELF_SAVED, request->parameter);
    if (r == -ENOENT)
        asb_reply_problem(request, MHD_HTTP_NOT_FOUND, "no client has made a snapshot '%s'",
                          request->parameter);
    else if (r < 0)
        asb_reply_problem(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot delete the snapshot: %s",
                          strerror(-r));
    else
        asb_reply(request, MHD_HTTP_NO_CONTENT, NULL, "", 0);
}

typedef struct {
    asb_box *boxes[MOST_FORKS];
    size_t count;
} litter;

static void release_litter(litter *forks)
{
    for (size_t i = 0; i < forks->count; i++)
        asb_box_releasep(&forks->boxes[i]);
}

static int open_forks(asb_server *server, asb_box *parent, litter *forks, asb_error *err)
{
    json_auto_t *labels = asb_labels_copy(parent);
    for (size_t i = 0; i < forks->count; i++) {
        int r = asb_box_new(parent->terms, labels, &forks->boxes[i], err);
        if (r == 0)
            r = asb_boxes_reserve(&server->boxes, forks->boxes[i], err);
        if (r < 0)
            return r;
    }
    asb_sandbox *opened[MOST_FORKS];
    ASB_LOCK(&parent->turn);
    const int r = asb_sandbox_fork(parent->sandbox, forks->count, opened, err);
    for (size_t i = 0; r == 0 && i < forks->count; i++)
        forks->boxes[i]->sandbox = opened[i];
    return r;
}

static json_t *start_fork(asb_server *server, asb_box *box, uint64_t timeout_ms)
{
    asb_error error;
    int r = asb_e2b_begin(server, box, timeout_ms, &error);
    if (r == 0)
        r = asb_boxes_add(&server->boxes, box, NULL, &error);
    if (r < 0)
        return json_pack("{s{si,so}}", "error", "code", MHD_HTTP_INTERNAL_SERVER_ERROR, "message",
                         asb_json_text(error.message));
    return json_pack("{so}", "sandbox", asb_e2b_description(server, box));
}

void asb_e2b_fork(asb_server *server, asb_request *request, asb_box *box)
{
    json_auto_t *body = asb_request_json(request);
    double count = 1;
    uint64_t timeout_ms;
    if (!body || !asb_request_read(request, body, { "count", .number = &count }) ||
        !asb_e2b_read_timeout(server, request, body, &timeout_ms) ||
        !can_be_copied(request, box, "forking"))
        return;
    if (!(count >= 1 && count <= MOST_FORKS)) {
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "'count' must be from 1 to %d",
                          MOST_FORKS);
        return;
    }
    asb_error error;
    ASB_AUTO(release_litter) litter forks = { .count = (size_t)count };
    if (open_forks(server, box, &forks, &error) < 0) {
        asb_e2b_reply_refusal(request, &error);
        return;
    }
    json_t *outcomes = json_array();
    for (size_t i = 0; i < forks.count; i++)
        json_array_append_new(outcomes, start_fork(server, forks.boxes[i], timeout_ms));
    asb_reply_json(request, MHD_HTTP_CREATED, outcomes);
}
