/* From a client's order to terms, and from terms to a policy. */
#include "front/serve/e2b/terms.h"

#include <stdio.h>

#include "base/text.h"
#include "core/policy/reach.h"
#include "front/serve/routes.h"
#include "provision/images/image.h"
#include "provision/snapshots/origin.h"
#include "provision/snapshots/reading.h"

/* Where the OpenAI Agents SDK, among others, puts its files unless told otherwise. */
#define FRAMEWORKS_FOLDER "/workspace"
/* The working directory that gives way to a snapshot's own. */
#define YIELDING_FOLDER "/work"

enum { DEFAULT_LIFETIME_S = 300, LONGEST_NAME = 128 };

bool asb_e2b_read_timeout(const asb_server *server, asb_request *request, json_t *body,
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

void asb_e2b_reply_refusal(asb_request *request, const asb_error *error)
{
    unsigned status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    if (error->code == -EMFILE || error->code == -EDQUOT)
        status = MHD_HTTP_TOO_MANY_REQUESTS;
    else if (error->kind == ASB_ERROR_CLOSED)
        status = MHD_HTTP_NOT_FOUND;
    else if (error->kind == ASB_ERROR_USAGE)
        status = MHD_HTTP_BAD_REQUEST;
    asb_reply_error(request, status, error);
}

static bool keeps_files(const char *backend)
{
    return asb_reading_check_backend(asb_backend_find(backend), "", NULL) == 0;
}

bool asb_e2b_check_keeping(asb_request *request, const char *backend, const char *what)
{
    if (keeps_files(backend))
        return true;
    asb_reply_problem(request, MHD_HTTP_NOT_IMPLEMENTED,
                      "%s is not supported on the %s back end; it needs native", what, backend);
    return false;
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

static bool check_absent(asb_request *request, json_t *object, const char *name)
{
    if (!is_on(json_object_get(object, name)))
        return true;
    asb_reply_problem(request, MHD_HTTP_NOT_IMPLEMENTED, "'%s' is not supported by agent-sandbox",
                      name);
    return false;
}

const char *asb_e2b_template_name(const asb_server *server, const char *name)
{
    if (asb_server_find_offer(server, name) ||
        !(asb_streq(name, "base") || asb_streq(name, "code-interpreter-v1")))
        return name;
    const asb_offer *offer = asb_server_find_offer(server, "agent") ?: &server->offers[0];
    return offer->policy->profile;
}

/* One that lies over a folder of the host's would bring that folder with it. */
static bool names_the_host(const json_t *record)
{
    return json_object_size(json_object_get(record, "mounts")) > 0 ||
           json_object_get(record, "rootfs");
}

/* Only what is in the store already: a request starts no pull, and opens no path. */
static bool find_operators(const char *name, asb_e2b_source *ret)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *record = NULL;
    if (asb_skip_prefix(name, ASB_SHELF_PREFIX) || asb_store_open_existing(&store, NULL) < 0)
        return false;
    if (asb_record_read(&store, ASB_SNAPSHOT_KIND, name, &record, NULL) == 0) {
        snprintf(ret->snapshot.text, sizeof ret->snapshot.text, "%s", name);
        return !names_the_host(record);
    }
    snprintf(ret->image.text, sizeof ret->image.text, "%s", name);
    asb_reference reference;
    return asb_reference_parse(name, &reference, NULL) == 0 &&
           reference.origin == ASB_FROM_REGISTRY && asb_image_is_at_hand(name);
}

/* NULL after answering. */
static const asb_offer *choose(asb_server *server, asb_request *request, const char *name,
                               asb_e2b_source *ret_source, json_t **ret_labels)
{
    const asb_offer *offer = asb_server_find_offer(server, name);
    if (offer)
        return offer;
    if (strlen(name) > LONGEST_NAME)
        return asb_server_choose_offer(server, request, name);

    json_auto_t *notes = asb_shelf_get(&server->shelf, ASB_SHELF_SAVED, name);
    const char *profile = json_string_value(json_object_get(notes, "profile"));
    if (profile) {
        ret_source->snapshot = asb_shelf_name_of(&server->shelf, ASB_SHELF_SAVED, name);
        *ret_labels = json_incref(json_object_get(notes, "labels"));
        return asb_server_choose_offer(server, request, profile);
    }
    offer = asb_server_find_offer(server, asb_e2b_template_name(server, "base"));
    const asb_policy *policy = offer->policy;
    const bool root_is_set = policy->image || policy->rootfs || policy->snapshot;
    if (!root_is_set && find_operators(name, ret_source))
        return offer;
    return asb_server_choose_offer(server, request, name);
}

void asb_e2b_find_template(asb_server *server, asb_request *request)
{
    /* Not the route's parameter, which is too short for an image's name. */
    const char *name = asb_skip_prefix(request->path, "/templates/aliases/");
    asb_e2b_source source = { 0 };
    json_auto_t *labels = NULL;
    if (choose(server, request, asb_e2b_template_name(server, name), &source, &labels))
        asb_reply_json(request, MHD_HTTP_OK,
                       json_pack("{so,sb}", "templateID", asb_json_text(name), "public", false));
    else
        asb_reply_problem(request, MHD_HTTP_NOT_FOUND, "there is no template '%.80s'", name);
}

static bool has_network(const asb_policy *policy)
{
    return !policy->network || !asb_streq(policy->network, "none") ||
           policy->allow_hosts.count > 0 || policy->gateways.count > 0;
}

static bool is_host_text(const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return strlen(text) <= 255;
}

/* Takes the options that give something up, or change nothing. False after answering. */
static bool read_network(asb_request *request, const asb_policy *policy, json_t *body,
                         json_t *terms)
{
    json_t *network = NULL, *denied = NULL;
    bool online = true, public = true;
    const char *mask = NULL;
    if (!asb_request_read(request, body, { "network", .object = &network },
                          { "allow_internet_access", .flag = &online }) ||
        !asb_request_read(request, network, { "allowPublicTraffic", .flag = &public },
                          { "maskRequestHost", .text = &mask },
                          { "denyOut", .text_list = &denied }) ||
        !check_absent(request, network, "allowOut") || !check_absent(request, network, "rules") ||
        !check_absent(request, network, "egressProxy"))
        return false;
    for (size_t i = 0; i < json_array_size(denied); i++)
        if (asb_streq(json_string_value(json_array_get(denied, i)), "0.0.0.0/0"))
            online = false;
    if (online && has_network(policy) && !check_absent(request, network, "denyOut"))
        return false;

    if (mask && !is_host_text(mask))
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "'maskRequestHost' must be a host name");
    else if (json_object_update_new(terms, json_pack("{sb,sb,ss*}", "offline", !online, "private",
                                                     !public, "mask", mask)) < 0)
        asb_reply_no_memory(request);
    return !request->status;
}

/* False after answering. */
static bool read_lifecycle(asb_request *request, const asb_offer *offer, json_t *body,
                           json_t *terms)
{
    bool pause = false, memory = true;
    if (!asb_request_read(request, body, { "autoPause", .flag = &pause },
                          { "autoPauseMemory", .flag = &memory }))
        return false;
    if (pause && !asb_e2b_check_keeping(request, offer->backend, "pausing"))
        return false;
    const bool resume = is_on(json_object_get(body, "autoResume"));
    if (json_object_update_new(terms, json_pack("{sb,sb,sb}", "autoPause", pause, "autoPauseMemory",
                                                memory, "autoResume", resume)) < 0)
        asb_reply_no_memory(request);
    return !request->status;
}

json_t *asb_e2b_read_terms(asb_server *server, asb_request *request, json_t *body,
                           asb_e2b_source *ret_source, json_t **ret_labels)
{
    const char *template = "base";
    json_t *metadata = NULL, *env = NULL;
    uint64_t timeout_ms;
    if (!check_absent(request, body, "iam") || !check_absent(request, body, "mcp") ||
        !check_absent(request, body, "volumeMounts") ||
        !asb_e2b_read_timeout(server, request, body, &timeout_ms) ||
        !asb_request_read(request, body, { "templateID", .text = &template },
                          { "metadata", .text_map = &metadata }, { "envVars", .text_map = &env }))
        return NULL;
    template = asb_e2b_template_name(server, template);
    const asb_offer *offer = choose(server, request, template, ret_source, ret_labels);
    if (!offer)
        return NULL;
    json_auto_t *terms = json_pack(
        "{ss,ss,so,sO*,sI}", "profile", offer->policy->profile, "template", template, "metadata",
        json_incref(metadata) ?: json_object(), "env", env, "timeout", (json_int_t)timeout_ms);
    if (!read_network(request, offer->policy, body, terms) ||
        !read_lifecycle(request, offer, body, terms))
        return NULL;
    return json_incref(terms);
}

const asb_serve_profile *asb_e2b_profile(const asb_server *server, const json_t *terms)
{
    const asb_offer *offer = asb_server_find_offer(server, asb_record_text(terms, "profile"));
    return offer ? &server->config->profiles[offer - server->offers] : NULL;
}

static int place_folders(asb_policy *policy, const char *backend, asb_error *err)
{
    const bool roomy = keeps_files(backend) && !asb_mount_covers(policy, ASB_E2B_HOME) &&
                       !asb_mount_covers(policy, FRAMEWORKS_FOLDER) && !policy->rootfs;
    if (policy->snapshot)
        return asb_policy_set(policy, "workdir", YIELDING_FOLDER, err);
    if (!roomy || policy->home)
        return asb_policy_set(policy, "workdir", ASB_E2B_HOME, err);
    int r = asb_policy_set(policy, "workdir", FRAMEWORKS_FOLDER, err);
    if (r < 0)
        return r;
    return asb_policy_set(policy, "home", ASB_E2B_HOME, err);
}

static int go_offline(asb_policy *policy, asb_error *err)
{
    asb_strv_free(&policy->allow_hosts);
    asb_strv_free(&policy->gateways);
    asb_strv_free(&policy->gateway_headers);
    return asb_policy_set(policy, "network", "none", err);
}

int asb_e2b_open(const asb_server *server, asb_box *box, const asb_e2b_source *source,
                 asb_error *err)
{
    const asb_serve_profile *profile = asb_e2b_profile(server, box->terms);
    if (!profile)
        return asb_usage(err, "start the server with it in --profiles",
                         "the sandbox's profile '%s' is no longer on offer",
                         asb_record_text(box->terms, "profile"));
    const char *backend = server->offers[profile - server->config->profiles].backend;
    ASB_AUTO_POLICY asb_policy *policy = NULL;

    int r = asb_policy_copy(profile->policy, &policy, err);
    if (r == 0 && source->snapshot.text[0])
        r = asb_policy_set(policy, "snapshot", source->snapshot.text, err);
    if (r == 0 && source->image.text[0])
        r = asb_policy_set(policy, "image", source->image.text, err);
    if (r == 0 && policy->workdir && !profile->workdir_set)
        r = place_folders(policy, backend, err);
    /* One id is mapped, so a sandbox in which "root" can be asked for is root throughout. */
    if (r == 0 && policy->writable_root && !profile->user_set)
        r = asb_policy_set(policy, "user", "0:0", err);
    if (r == 0 && asb_box_has(box, "offline"))
        r = go_offline(policy, err);
    if (r < 0)
        return r;
    /* Until asb_box_set_end() gives the true one. */
    policy->lifetime_ms = ASB_MAX(policy->lifetime_ms, (uint64_t)60000);
    return asb_sandbox_open(policy, &box->sandbox, err);
}

int asb_e2b_begin(const asb_server *server, asb_box *box, uint64_t timeout_ms, asb_error *err)
{
    const asb_serve_profile *profile = asb_e2b_profile(server, box->terms);
    box->started_ms = asb_calendar_ms();
    if (profile->lifetime_set)
        box->latest_end_ms = box->started_ms + (int64_t)profile->policy->lifetime_ms;
    return asb_box_set_end(box, box->started_ms + (int64_t)timeout_ms, err);
}
