/* E2B's calls about sandboxes: create, list, describe, connect, set timeout and kill. */

#include <stdio.h>
#include <time.h>

#include "front/serve/e2b/keys.h"
#include "front/serve/e2b/pause.h"
#include "front/serve/e2b/terms.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"
#include "provision/store/store.h"

/* The clients choose what to send by this. It has octet-stream uploads and file metadata. */
#define ENVD_VERSION "0.6.4"

enum { DEFAULT_PAGE = 100, LARGEST_ORDER = 256 * 1024 };

json_t *asb_e2b_description(const asb_server *server, const asb_box *box)
{
    /* A paused sandbox may have outlived its profile. */
    const asb_serve_profile *profile = asb_e2b_profile(server, box->terms);
    const asb_policy *policy = (profile ?: &server->config->profiles[0])->policy;
    const asb_box_key key = asb_e2b_key(&server->boxes, box->id);
    const asb_box_key traffic_token = asb_e2b_traffic_token(&server->boxes, box->id);
    /* clang-format off */
    return json_pack("{ss,ss,ss,ss,ss,ss,ss,ss,sO,so,so,sI,sI,sI,s{ss,sb},s{sb}}",
        "sandboxID", box->id,
        "templateID", asb_record_text(box->terms, "template"),
        "clientID", "agent-sandbox",
        "envdVersion", ENVD_VERSION,
        "envdAccessToken", key.text,
        "trafficAccessToken", traffic_token.text,
        "domain", server->domain,
        "state", box->paused ? "paused" : "running",
        "metadata", json_object_get(box->terms, "metadata"),
        "startedAt", asb_json_time(box->started_ms),
        "endAt", asb_json_time(box->ends_ms),
        "cpuCount", (json_int_t)asb_policy_whole_cpus(policy),
        "memoryMB", (json_int_t)(policy->memory_bytes / ASB_MIB),
        "diskSizeMB", (json_int_t)(policy->workspace_bytes / ASB_MIB),
        "lifecycle", "onTimeout", asb_box_has(box, "autoPause") ? "pause" : "kill",
                     "autoResume", asb_box_has(box, "autoResume"),
        "network", "allowPublicTraffic", server->config->public_ports && !asb_box_has(box, "private"));
    /* clang-format on */
}

static bool may_create(const asb_server *server, asb_request *request)
{
    if (server->config->max_sandboxes == 0)
        asb_reply_problem(request, MHD_HTTP_FORBIDDEN,
                          "this server takes one-shot runs only: its --max-sandboxes is 0");
    else if (request->body.size > LARGEST_ORDER)
        asb_reply_problem(request, 413, "a sandbox's metadata and variables may take %d KiB",
                          LARGEST_ORDER / 1024);
    return !request->status;
}

static void create(asb_server *server, asb_request *request, const char *request_key)
{
    json_auto_t *body = asb_request_json(request);
    json_auto_t *labels = NULL;
    asb_e2b_source source = { 0 };
    json_auto_t *terms = body ? asb_e2b_read_terms(server, request, body, &source, &labels) : NULL;
    if (!terms)
        return;
    const uint64_t timeout_ms = (uint64_t)json_integer_value(json_object_get(terms, "timeout"));
    asb_error error;
    ASB_AUTO_BOX asb_box *box = NULL;

    int r = asb_box_new(terms, labels, &box, &error);
    if (r == 0)
        r = asb_boxes_reserve(&server->boxes, box, &error);
    if (r == 0)
        r = asb_e2b_open(server, box, &source, &error);
    if (r == 0)
        r = asb_e2b_begin(server, box, timeout_ms, &error);
    if (r == 0) {
        snprintf(box->request_key, sizeof box->request_key, "%s", request_key);
        r = asb_boxes_add(&server->boxes, box, NULL, &error);
    }
    if (r < 0)
        asb_e2b_reply_refusal(request, &error);
    else
        asb_reply_json(request, MHD_HTTP_CREATED, asb_e2b_description(server, box));
}

typedef struct {
    const asb_server *server;
    asb_request *request;
    char key[ASB_SHA256_HEX];
} repetition;

static void answer_if_same(void *userdata, asb_box *box)
{
    const repetition *again = userdata;
    if (asb_streq(box->request_key, again->key))
        asb_reply_json(again->request, MHD_HTTP_CREATED, asb_e2b_description(again->server, box));
}

void asb_e2b_create(asb_server *server, asb_request *request)
{
    const char *key = asb_request_header(request, "Idempotency-Key");
    if (!may_create(server, request))
        return;
    if (!key || !key[0]) {
        create(server, request, "");
        return;
    }
    /* A retry that overtakes the first try waits for it, and then finds its sandbox. */
    repetition again = { server, request };
    asb_sha256_hex(again.key, key, strlen(key));
    ASB_LOCK(&server->creating[(unsigned char)again.key[0] % ASB_COUNT(server->creating)]);
    asb_boxes_visit(&server->boxes, answer_if_same, &again);
    if (!request->status)
        create(server, request, again.key);
}

void asb_e2b_describe(asb_server *server, asb_request *request, asb_box *box)
{
    asb_reply_json(request, MHD_HTTP_OK, asb_e2b_description(server, box));
}

/* False after answering. */
static bool read_timeout(const asb_server *server, asb_request *request, uint64_t *ret_ms)
{
    json_auto_t *body = asb_request_json(request);
    return body && asb_e2b_read_timeout(server, request, body, ret_ms);
}

static int move_end(asb_box *box, uint64_t timeout_ms, bool only_later, asb_error *err)
{
    ASB_LOCK(&box->turn);
    const int64_t ends_ms = asb_calendar_ms() + (int64_t)timeout_ms;
    if (only_later && (box->paused || ends_ms <= box->ends_ms))
        return 0;
    if (box->paused)
        return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, "connect to it first",
                            "the sandbox %s is paused", box->id);
    return asb_box_set_end(box, ends_ms, err);
}

void asb_e2b_connect(asb_server *server, asb_request *request, asb_box *found)
{
    uint64_t timeout_ms;
    if (!read_timeout(server, request, &timeout_ms))
        return;
    const unsigned status = found->paused ? MHD_HTTP_CREATED : MHD_HTTP_OK;
    asb_error error;
    ASB_AUTO_BOX asb_box *box = NULL;
    int r = asb_e2b_wake(server, found->id, timeout_ms, &box, &error);
    if (r == 0)
        r = move_end(box, timeout_ms, true, &error);
    if (r < 0)
        asb_e2b_reply_refusal(request, &error);
    else
        asb_reply_json(request, status, asb_e2b_description(server, box));
}

void asb_e2b_set_timeout(asb_server *server, asb_request *request, asb_box *box)
{
    uint64_t timeout_ms;
    asb_error error;
    if (!read_timeout(server, request, &timeout_ms))
        return;
    if (move_end(box, timeout_ms, false, &error) < 0)
        asb_reply_error(request, MHD_HTTP_NOT_FOUND, &error);
    else
        asb_reply(request, MHD_HTTP_NO_CONTENT, NULL, "", 0);
}

void asb_e2b_kill(asb_server *server, asb_request *request, asb_box *box)
{
    asb_e2b_destroy(server, box->id);
    asb_reply(request, MHD_HTTP_NO_CONTENT, NULL, "", 0);
}

typedef struct {
    const asb_server *server;
    asb_strv metadata; /* a key, then its value, and so on */
    const char *template;
    bool running, paused;
    int64_t started_after_ms;
    uint64_t after_serial; /* where the previous page ended, or 0 */
    bool oldest_first;
    json_t *found; /* [serial, description] pairs, in the order asked for */
} listing;

/* The filter is a query string within the query string, and the clients escape it once more. */
static void read_metadata_filter(const asb_request *request, asb_strv *out)
{
    ASB_AUTO_FREE char *filter = strdup(asb_request_query(request, "metadata") ?: "");
    out->failed = !filter;
    for (char *rest = filter, *pair; (pair = strsep(&rest, "&")) && pair[0];) {
        char *halves[2] = { strsep(&pair, "=") };
        halves[1] = pair ?: strchr(halves[0], '\0');
        for (size_t i = 0; i < ASB_COUNT(halves); i++) {
            request->mhd->http_unescape(halves[i]);
            request->mhd->http_unescape(halves[i]);
            asb_strv_add(out, halves[i]);
        }
    }
}

static int64_t read_time_ms(const char *text)
{
    struct tm parts = { 0 };
    char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (!rest)
        return 0;
    const double fraction = *rest == '.' ? strtod(rest, &rest) : 0;
    struct tm zone = { 0 };
    const long offset_s = strptime(rest, "%z", &zone) ? zone.tm_gmtoff : 0;
    return (timegm(&parts) - offset_s) * 1000 + (int64_t)(ASB_MIN(fraction, 1) * 1000 + 0.5);
}

static bool is_wanted(const listing *list, const asb_box *box)
{
    const json_t *metadata = json_object_get(box->terms, "metadata");
    if (!(box->paused ? list->paused : list->running))
        return false;
    for (size_t i = 0; i + 1 < list->metadata.count; i += 2) {
        const char *value = json_string_value(json_object_get(metadata, list->metadata.items[i]));
        if (!value || !asb_streq(value, list->metadata.items[i + 1]))
            return false;
    }
    const bool on_a_later_page =
        list->oldest_first ? box->serial > list->after_serial : box->serial < list->after_serial;
    return (!list->after_serial || on_a_later_page) && box->started_ms >= list->started_after_ms &&
           (!list->template || asb_streq(list->template, asb_record_text(box->terms, "template")));
}

static void add_if_wanted(void *userdata, asb_box *box)
{
    listing *list = userdata;
    if (!is_wanted(list, box))
        return;
    json_t *description = asb_e2b_description(list->server, box);
    json_object_del(description, "envdAccessToken");
    json_object_del(description, "trafficAccessToken");
    json_array_insert_new(list->found, list->oldest_first ? json_array_size(list->found) : 0,
                          json_pack("[Io]", (json_int_t)box->serial, description));
}

static void reply_page(asb_request *request, const json_t *found, size_t limit)
{
    json_t *page = json_array();
    for (size_t i = 0; i < ASB_MIN(limit, json_array_size(found)); i++)
        json_array_append(page, json_array_get(json_array_get(found, i), 1));
    asb_reply_json(request, MHD_HTTP_OK, page);
    if (json_array_size(found) > limit) {
        char token[32];
        snprintf(token, sizeof token, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(json_array_get(json_array_get(found, limit - 1), 0)));
        asb_reply_header(request, "X-Next-Token", token);
    }
}

void asb_e2b_list(asb_server *server, asb_request *request)
{
    const char *template = asb_request_query(request, "template");
    const char *states = asb_request_query(request, "state") ?: "running,paused";
    const bool paged = asb_skip_prefix(request->path, "/v2/");
    json_auto_t *found = json_array();
    listing list = {
        .server = server,
        .template = template ? asb_e2b_template_name(server, template) : NULL,
        .running = strstr(states, "running"),
        .paused = paged && strstr(states, "paused"),
        .started_after_ms = read_time_ms(asb_request_query(request, "startedAfter")),
        .after_serial = strtoull(asb_request_query(request, "nextToken") ?: "0", NULL, 10),
        .oldest_first = asb_streq(asb_request_query(request, "order") ?: "", "asc"),
        .found = found,
    };
    read_metadata_filter(request, &list.metadata);
    if (!list.metadata.failed)
        asb_boxes_visit(&server->boxes, add_if_wanted, &list);
    asb_strv_free(&list.metadata);

    const size_t limit = strtoull(asb_request_query(request, "limit") ?: "0", NULL, 10);
    reply_page(request, found, limit ?: paged ? DEFAULT_PAGE : SIZE_MAX);
}
