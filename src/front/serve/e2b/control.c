/* E2B's calls about sandboxes: create, list, describe, connect, set timeout and kill. */

#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "sandbox/sandbox.h"

#include "front/serve/e2b/keys.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"

/* The clients choose what to send by this. It has octet-stream uploads and file metadata. */
#define ENVD_VERSION "0.6.4"

/* getHost() puts this after PORT-ID, or else E2B's own. Nobody can own a name under .invalid. */
#define SANDBOX_DOMAIN "agent-sandbox.invalid"

enum { DEFAULT_LIFETIME_S = 300, DEFAULT_PAGE = 100, LARGEST_ORDER = 256 * 1024 };

static json_t *describe(const asb_server *server, const asb_box *box)
{
    const asb_policy *policy = asb_sandbox_policy(box->sandbox);
    const asb_box_key key = asb_e2b_key(&server->boxes, box->id);
    const asb_box_key traffic_token = asb_e2b_traffic_token(&server->boxes, box->id);
    /* clang-format off */
    return json_pack("{ss,ss,ss,ss,ss,ss,ss,ss,sO,so,so,sI,sI,sI}",
        "sandboxID", box->id,
        "templateID", box->profile,
        "clientID", "agent-sandbox",
        "envdVersion", ENVD_VERSION,
        "envdAccessToken", key.text,
        "trafficAccessToken", traffic_token.text,
        "domain", SANDBOX_DOMAIN,
        "state", "running",
        "metadata", box->metadata,
        "startedAt", asb_json_time(box->started_ms),
        "endAt", asb_json_time(box->ends_ms),
        "cpuCount", (json_int_t)asb_policy_whole_cpus(policy),
        "memoryMB", (json_int_t)(policy->memory_bytes / ASB_MIB),
        "diskSizeMB", (json_int_t)(policy->workspace_bytes / ASB_MIB));
    /* clang-format on */
}

/* Reads "timeout", which is in seconds. False after answering. */
static bool read_lifetime(const asb_server *server, asb_request *request, json_t *body,
                          uint64_t *ret_ms)
{
    const double most_s = (double)server->config->max_lifetime_ms / 1000;
    double seconds = ASB_MIN(DEFAULT_LIFETIME_S, most_s);
    if (!asb_request_read(request, body, { "timeout", .number = &seconds }))
        return false;
    if (seconds < 0 || seconds > most_s) {
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST,
                          "the timeout must be from 0 to %g seconds, the server's --max-lifetime",
                          most_s);
        return false;
    }
    *ret_ms = (uint64_t)ASB_MAX(seconds * 1000, 1);
    return true;
}

/* Whether a value asks for anything: clients send some options even when they are off. */
static bool is_on(json_t *value)
{
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member)
        if (!json_is_null(member) && !json_is_false(member))
            return true;
    return json_is_true(value) || json_array_size(value) > 0;
}

static bool refuse_what_is_lacking(asb_request *request, json_t *body)
{
    static const char *const lacking[] = {
        "autoPause", "autoResume", "iam", "mcp", "network", "volumeMounts",
    };
    for (size_t i = 0; i < ASB_COUNT(lacking); i++) {
        if (is_on(json_object_get(body, lacking[i]))) {
            asb_reply_problem(request, MHD_HTTP_NOT_IMPLEMENTED,
                              "'%s' is not supported by agent-sandbox", lacking[i]);
            return true;
        }
    }
    return false;
}

/* The templates that the clients use when none is named stand for `agent`, if it is on offer. */
static const asb_offer *choose_template(const asb_server *server, asb_request *request,
                                        const char *name)
{
    if (!asb_server_find_offer(server, name) &&
        (asb_streq(name, "base") || asb_streq(name, "code-interpreter-v1")))
        return asb_server_find_offer(server, "agent") ?: &server->offers[0];
    return asb_server_choose_offer(server, request, name);
}

static int make_policy(const asb_offer *offer, uint64_t lifetime_ms, bool keep_network,
                       asb_policy **ret, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int status = asb_policy_copy(offer->policy, &policy, err);
    if (status < 0)
        return status;
    policy->lifetime_ms = lifetime_ms;
    if (policy->workdir)
        status = asb_policy_set(policy, "workdir", ASB_E2B_HOME, err);
    if (status == 0 && !keep_network) {
        asb_strv_free(&policy->allow_hosts);
        asb_strv_free(&policy->gateways);
        asb_strv_free(&policy->gateway_headers);
        status = asb_policy_set(policy, "network", "none", err);
    }
    if (status == 0)
        *ret = ASB_TAKE(policy, NULL);
    return status;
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

void asb_e2b_create(asb_server *server, asb_request *request)
{
    json_auto_t *body = may_create(server, request) ? asb_request_json(request) : NULL;
    asb_box_order order = { 0 };
    const char *template = "base";
    bool keep_network = true;
    uint64_t lifetime_ms;
    if (!body || refuse_what_is_lacking(request, body) ||
        !read_lifetime(server, request, body, &lifetime_ms) ||
        !asb_request_read(request, body, { "templateID", .text = &template },
                          { "metadata", .text_map = &order.metadata },
                          { "envVars", .text_map = &order.env },
                          { "allow_internet_access", .flag = &keep_network }))
        return;
    const asb_offer *offer = choose_template(server, request, template);
    if (!offer)
        return;
    /* Lowered, not refused: the clients send a timeout of their own when the user names none. */
    const bool bounded = server->config->profiles[offer - server->offers].lifetime_set;
    order.longest_ms = bounded ? (int64_t)offer->policy->lifetime_ms : -1;
    if (bounded)
        lifetime_ms = ASB_MIN(lifetime_ms, offer->policy->lifetime_ms);

    asb_error error;
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_BOX asb_box *box = NULL;
    int status = make_policy(offer, lifetime_ms, keep_network, &policy, &error);
    order.policy = policy;
    order.profile = offer->policy->profile;
    status = status ?: asb_boxes_open(&server->boxes, &order, &box, &error);
    if (status == 0)
        asb_reply_json(request, MHD_HTTP_CREATED, describe(server, box));
    else if (status == -EMFILE)
        asb_reply_error(request, MHD_HTTP_TOO_MANY_REQUESTS, &error);
    else
        asb_reply_error(request, error.kind == ASB_ERROR_USAGE ? 400 : 500, &error);
}

void asb_e2b_describe(asb_server *server, asb_request *request, asb_box *box)
{
    asb_reply_json(request, MHD_HTTP_OK, describe(server, box));
}

/* False after answering. */
static bool move_end(const asb_server *server, asb_request *request, asb_box *box, bool only_later)
{
    json_auto_t *body = asb_request_json(request);
    uint64_t lifetime_ms;
    if (!body || !read_lifetime(server, request, body, &lifetime_ms))
        return false;
    asb_error error;
    ASB_LOCK(&box->lock);
    const uint64_t now_ns = ASB_MIN(asb_now_ns(), box->latest_end_ns);
    const uint64_t left_ms = ASB_MAX((box->latest_end_ns - now_ns) / ASB_MS, 1);
    lifetime_ms = ASB_MIN(lifetime_ms, left_ms);
    const int64_t ends_ms = asb_calendar_ms() + (int64_t)lifetime_ms;
    if (only_later && ends_ms <= box->ends_ms)
        return true;
    if (asb_sandbox_set_lifetime(box->sandbox, (double)lifetime_ms / 1000, &error) < 0) {
        asb_reply_error(request, MHD_HTTP_NOT_FOUND, &error);
        return false;
    }
    box->ends_ms = ends_ms;
    return true;
}

void asb_e2b_connect(asb_server *server, asb_request *request, asb_box *box)
{
    if (move_end(server, request, box, true))
        asb_e2b_describe(server, request, box);
}

void asb_e2b_set_timeout(asb_server *server, asb_request *request, asb_box *box)
{
    if (move_end(server, request, box, false))
        asb_reply(request, MHD_HTTP_NO_CONTENT, NULL, "", 0);
}

void asb_e2b_kill(asb_server *server, asb_request *request, asb_box *box)
{
    asb_boxes_end(&server->boxes, box);
    asb_reply(request, MHD_HTTP_NO_CONTENT, NULL, "", 0);
}

typedef struct {
    const asb_server *server;
    asb_strv metadata; /* a key, then its value, and so on */
    const char *profile;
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
    for (size_t i = 0; i + 1 < list->metadata.count; i += 2) {
        const char *value =
            json_string_value(json_object_get(box->metadata, list->metadata.items[i]));
        if (!value || !asb_streq(value, list->metadata.items[i + 1]))
            return false;
    }
    const bool on_a_later_page =
        list->oldest_first ? box->serial > list->after_serial : box->serial < list->after_serial;
    return (!list->after_serial || on_a_later_page) && box->started_ms >= list->started_after_ms &&
           (!list->profile || asb_streq(list->profile, box->profile));
}

static void add_if_wanted(void *userdata, asb_box *box)
{
    listing *list = userdata;
    if (!is_wanted(list, box))
        return;
    json_t *description = describe(list->server, box);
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
    const asb_offer *offer = template ? choose_template(server, request, template) : NULL;
    if (template && !offer)
        return;
    json_auto_t *found = json_array();
    listing list = {
        .server = server,
        .profile = offer ? offer->policy->profile : NULL,
        .started_after_ms = read_time_ms(asb_request_query(request, "startedAfter")),
        .after_serial = strtoull(asb_request_query(request, "nextToken") ?: "0", NULL, 10),
        .oldest_first = asb_streq(asb_request_query(request, "order") ?: "", "asc"),
        .found = found,
    };
    read_metadata_filter(request, &list.metadata);
    /* No sandbox is ever paused. */
    if (!list.metadata.failed &&
        strstr(asb_request_query(request, "state") ?: "running", "running"))
        asb_boxes_visit(&server->boxes, add_if_wanted, &list);
    asb_strv_free(&list.metadata);

    const size_t limit = strtoull(asb_request_query(request, "limit") ?: "0", NULL, 10);
    const bool paged = asb_skip_prefix(request->path, "/v2/");
    reply_page(request, found, limit ?: paged ? DEFAULT_PAGE : SIZE_MAX);
}
