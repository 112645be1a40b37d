/* The table of routes, and the checks that stand before each. */
#include "front/serve/routes.h"

#include <stdio.h>

#include "front/serve/access.h"
#include "front/serve/e2b/keys.h"
#include "front/serve/e2b/pause.h"
#include "front/serve/e2b/ports.h"

typedef enum {
    PROBE,   /* nothing: it tells nothing, and a kubelet calls it by any address */
    PUBLIC,  /* the right Host and Origin */
    TOKEN,   /* those, and the server's token */
    WORK,    /* those, and a server that is not draining */
    BOX_KEY, /* the right Host and Origin, and the key of one sandbox */
} requirement;

typedef struct {
    const char *method; /* NULL: any */
    const char *path;   /* '*' is one step, and a last "**" is all the rest */
    requirement needs;
    asb_dialect dialect;
    asb_handler *handle;
    asb_box_handler *handle_box;
} route;

static asb_handler report_health, not_supported, not_found;
static asb_box_handler report_box_health;

#define OWN ASB_DIALECT_OWN
#define FUSION ASB_DIALECT_FUSION
#define E2B ASB_DIALECT_E2B
#define RPC ASB_DIALECT_CONNECT
#define RPC_STREAM ASB_DIALECT_CONNECT_STREAM

static const route routes[] = {
    { "POST", "/v1/run", WORK, OWN, asb_serve_run },
    { "GET", "/v1/profiles", TOKEN, OWN, asb_serve_profiles },
    { "GET", "/v1/runs", TOKEN, OWN, asb_serve_runs },
    { "POST", "/v1/chaos", WORK, OWN, asb_serve_chaos },
    { "POST", "/v1/latency", WORK, OWN, asb_serve_latency },
    { "GET", "/healthz", PROBE, OWN, report_health },
    { "GET", "/metrics", TOKEN, OWN, asb_serve_metrics },
    { "POST", "/run_code", WORK, FUSION, asb_serve_run_code },
    { "POST", "/run_jupyter", WORK, FUSION, asb_serve_run_jupyter },

    { "POST", "/sandboxes", WORK, E2B, asb_e2b_create },
    { "POST", "/v2/sandboxes", WORK, E2B, asb_e2b_create },
    { "GET", "/sandboxes", TOKEN, E2B, asb_e2b_list },
    { "GET", "/v2/sandboxes", TOKEN, E2B, asb_e2b_list },
    { "GET", "/sandboxes/*", TOKEN, E2B, NULL, asb_e2b_describe },
    { "DELETE", "/sandboxes/*", TOKEN, E2B, NULL, asb_e2b_kill },
    { "POST", "/sandboxes/*/connect", TOKEN, E2B, NULL, asb_e2b_connect },
    { "POST", "/v2/sandboxes/*/connect", TOKEN, E2B, NULL, asb_e2b_connect },
    { "POST", "/sandboxes/*/timeout", TOKEN, E2B, NULL, asb_e2b_set_timeout },
    { "POST", "/sandboxes/*/pause", TOKEN, E2B, NULL, asb_e2b_pause },
    { "POST", "/sandboxes/*/resume", TOKEN, E2B, NULL, asb_e2b_connect },
    { "POST", "/sandboxes/*/fork", WORK, E2B, NULL, asb_e2b_fork },
    { "POST", "/sandboxes/*/snapshots", TOKEN, E2B, NULL, asb_e2b_snapshot },
    { "GET", "/sandboxes/*/metrics", TOKEN, E2B, NULL, asb_e2b_metrics },
    { "GET", "/snapshots", TOKEN, E2B, asb_e2b_list_snapshots },
    { "GET", "/templates/aliases/**", TOKEN, E2B, asb_e2b_find_template },
    { "DELETE", "/templates/*", TOKEN, E2B, asb_e2b_delete_snapshot },

    { "GET", "/health", BOX_KEY, E2B, NULL, report_box_health },
    { "GET", "/files", BOX_KEY, E2B, NULL, asb_e2b_download },
    { "POST", "/files", BOX_KEY, E2B, NULL, asb_e2b_upload },
    { "POST", "/filesystem.Filesystem/Stat", BOX_KEY, RPC, NULL, asb_e2b_stat },
    { "POST", "/filesystem.Filesystem/ListDir", BOX_KEY, RPC, NULL, asb_e2b_list_dir },
    { "POST", "/filesystem.Filesystem/MakeDir", BOX_KEY, RPC, NULL, asb_e2b_make_dir },
    { "POST", "/filesystem.Filesystem/Move", BOX_KEY, RPC, NULL, asb_e2b_move },
    { "POST", "/filesystem.Filesystem/Remove", BOX_KEY, RPC, NULL, asb_e2b_remove },
    { "POST", "/filesystem.Filesystem/WatchDir", BOX_KEY, RPC_STREAM, NULL, asb_e2b_watch },
    { "POST", "/filesystem.Filesystem/CreateWatcher", BOX_KEY, RPC, NULL, asb_e2b_create_watcher },
    { "POST", "/filesystem.Filesystem/GetWatcherEvents", BOX_KEY, RPC, NULL, asb_e2b_read_watcher },
    { "POST", "/filesystem.Filesystem/RemoveWatcher", BOX_KEY, RPC, NULL, asb_e2b_remove_watcher },
    { "POST", "/process.Process/Start", BOX_KEY, RPC_STREAM, NULL, asb_e2b_start },
    { "POST", "/process.Process/Connect", BOX_KEY, RPC_STREAM, NULL, asb_e2b_attach },
    { "POST", "/process.Process/List", BOX_KEY, RPC, NULL, asb_e2b_list_commands },
    { "POST", "/process.Process/SendInput", BOX_KEY, RPC, NULL, asb_e2b_send_input },
    { "POST", "/process.Process/CloseStdin", BOX_KEY, RPC, NULL, asb_e2b_close_stdin },
    { "POST", "/process.Process/SendSignal", BOX_KEY, RPC, NULL, asb_e2b_send_signal },
    { "POST", "/process.Process/Update", BOX_KEY, RPC, NULL, asb_e2b_resize },
    { "POST", "/execute", BOX_KEY, E2B, NULL, asb_e2b_execute },
    { "POST", "/contexts", BOX_KEY, E2B, NULL, asb_e2b_create_context },
    { "GET", "/contexts", BOX_KEY, E2B, NULL, asb_e2b_list_contexts },
    { "POST", "/contexts/*/restart", BOX_KEY, E2B, NULL, asb_e2b_restart_context },
    { "DELETE", "/contexts/*", BOX_KEY, E2B, NULL, asb_e2b_remove_context },

    { NULL, "/filesystem.Filesystem/*", BOX_KEY, RPC, not_supported },
    { NULL, "/process.Process/StreamInput", BOX_KEY, RPC_STREAM, not_supported },
    { NULL, "/sandboxes/**", TOKEN, E2B, not_supported },
    { NULL, "/snapshots**", TOKEN, E2B, not_supported },
    { NULL, "/templates**", TOKEN, E2B, not_supported },
    { NULL, "/volumes**", TOKEN, E2B, not_supported },
    { NULL, "/secrets**", TOKEN, E2B, not_supported },
    { NULL, "/v2/**", TOKEN, E2B, not_supported },
    { NULL, "/v3/**", TOKEN, E2B, not_supported },
};

static const route page_route = { "GET", "", PUBLIC, OWN, asb_serve_page };
static const route traffic_route = { NULL, "", PUBLIC, E2B, asb_e2b_pass_traffic };
static const route no_route = { NULL, "", TOKEN, OWN, not_found };

static bool path_matches(const char *pattern, asb_request *request)
{
    const char *path = request->path;
    for (; *pattern; pattern++) {
        if (asb_streq(pattern, "**"))
            return true;
        if (*pattern == '*') {
            const int length = (int)strcspn(path, "/");
            snprintf(request->parameter, sizeof request->parameter, "%.*s", length, path);
            path += length;
        } else if (*pattern != *path++) {
            return false;
        }
    }
    return !*path;
}

static bool method_matches(const route *candidate, const char *method)
{
    return !candidate->method || asb_streq(candidate->method, method) ||
           (asb_streq(candidate->method, "GET") && asb_streq(method, "HEAD"));
}

static const route *find_route(asb_request *request)
{
    for (size_t i = 0; i < ASB_COUNT(routes); i++)
        if (method_matches(&routes[i], request->method) && path_matches(routes[i].path, request))
            return &routes[i];
    if (method_matches(&page_route, request->method) && asb_page_has(request->path))
        return &page_route;
    return &no_route;
}

static void not_found(asb_server *server, asb_request *request)
{
    (void)server;
    ASB_AUTO_BUF asb_buf allowed = { 0 };
    for (size_t i = 0; i < ASB_COUNT(routes); i++)
        if (routes[i].method && path_matches(routes[i].path, request))
            asb_buf_printf(&allowed, "%s%s", allowed.size ? ", " : "", routes[i].method);
    if (allowed.size == 0) {
        asb_reply_problem(request, MHD_HTTP_NOT_FOUND, "there is no %.100s; see /openapi.json",
                          request->path);
        return;
    }
    asb_reply_problem(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%.100s takes %s", request->path,
                      allowed.data);
    asb_reply_header(request, "Allow", allowed.data);
}

static void not_supported(asb_server *server, asb_request *request)
{
    (void)server;
    asb_reply_problem(request, MHD_HTTP_NOT_IMPLEMENTED,
                      "%.10s %.100s is not supported by agent-sandbox", request->method,
                      request->path);
}

static void refuse_while_draining(asb_request *request)
{
    asb_reply_problem(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is shutting down");
}

static void report_health(asb_server *server, asb_request *request)
{
    if (server->draining)
        refuse_while_draining(request);
    else
        asb_reply_json(request, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"));
}

static void report_box_health(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server, (void)box;
    asb_reply(request, MHD_HTTP_NO_CONTENT, NULL, "", 0);
}

static void refuse_surplus(asb_request *request)
{
    if (request->surplus && !request->status)
        asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                          "the server is at its --max-connections; try again shortly");
}

static void check_box_key(asb_server *server, asb_request *request)
{
    if (!asb_e2b_identify(&server->boxes, request) && !request->status)
        asb_reply_problem(request, MHD_HTTP_UNAUTHORIZED,
                          "the sandbox's access token or the link's signature is missing or wrong");
}

/* Under a sandbox's name there is its own program and its own calls, and never the page. */
static void admit_to_port(asb_server *server, asb_request *request, unsigned port)
{
    const route *found = request->route;
    if ((port == ASB_E2B_ENVD_PORT || port == ASB_E2B_JUPYTER_PORT) && found->needs == BOX_KEY) {
        request->box_id[0] = '\0';
        check_box_key(server, request);
    } else {
        request->route = &traffic_route;
        request->dialect = traffic_route.dialect;
        request->may_spool = false;
        asb_e2b_admit_traffic(server, request);
    }
    refuse_surplus(request);
}

void asb_routes_admit(void *userdata, asb_request *request)
{
    asb_server *server = userdata;
    const route *found = find_route(request);
    const requirement needs = found->needs;
    request->route = found;
    request->dialect = found->dialect;
    request->may_spool =
        found->handle_box == asb_e2b_upload && !asb_request_header(request, "Content-Encoding");
    const unsigned port = asb_e2b_port_of(server, request, request->box_id);
    if (port) {
        admit_to_port(server, request, port);
        return;
    }
    /* Whoever lacks the token must get no share of the memory for bodies. */
    if ((needs == PROBE || needs == PUBLIC) && asb_request_announces_body(request))
        asb_reply_problem(request, 413, "%.100s takes no body", request->path);
    if (needs == PROBE || request->status)
        return;

    const char *host = asb_request_header(request, "Host");
    if (!asb_access_host_allowed(server->config, host))
        asb_reply_problem(
            request, MHD_HTTP_FORBIDDEN,
            "the Host header does not name this server; add the name with --server-name");
    else if (!asb_access_origin_allowed(asb_request_header(request, "Origin"), host))
        asb_reply_problem(request, MHD_HTTP_FORBIDDEN,
                          "pages from other origins may not call this server");
    else if (needs == BOX_KEY)
        check_box_key(server, request);
    else if ((needs == TOKEN || needs == WORK) &&
             !asb_access_has_token(request, server->config->token))
        asb_reply_problem(
            request, MHD_HTTP_UNAUTHORIZED,
            "the token is missing or wrong; send it as 'Authorization: Bearer TOKEN'");
    else if (needs == WORK && server->draining)
        refuse_while_draining(request);
    refuse_surplus(request);
}

void asb_routes_handle(void *userdata, asb_request *request)
{
    asb_server *server = userdata;
    const route *found = request->route;
    if (found->handle) {
        found->handle(server, request);
        return;
    }
    const bool inside = found->needs == BOX_KEY;
    const char *id = inside ? request->box_id : request->parameter;
    /* Asking whether a sandbox runs does not resume it. */
    const bool wakes = inside && found->handle_box != report_box_health;
    ASB_AUTO_BOX asb_box *box =
        wakes ? asb_e2b_reach(server, id) : asb_boxes_find(&server->boxes, id);
    /* E2B's clients read a 502 from a sandbox as "it has ended". */
    if (inside && (!box || box->paused))
        asb_reply_problem(request, MHD_HTTP_BAD_GATEWAY,
                          "The sandbox was not found: %s is paused, or has ended", id);
    else if (!box)
        asb_reply_problem(request, MHD_HTTP_NOT_FOUND, "the sandbox %s has ended, or never was",
                          id);
    else if (!inside || asb_e2b_check_user(request, box))
        found->handle_box(server, request, box);
}
