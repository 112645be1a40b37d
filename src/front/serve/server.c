/* Starts, drains and stops the service. */
#include "front/serve/server.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "front/serve/e2b/pause.h"
#include "front/serve/e2b/ports.h"
#include "front/serve/routes.h"
#include "runner/runner.h"
#include "sandbox/sandbox.h"

enum {
    TICK_MS = 250,
    DRAIN_TICK_MS = 10,
    FAREWELL_MS = 2000, /* for the clients of cancelled runs to be told so */
};

const asb_offer *asb_server_find_offer(const asb_server *server, const char *name)
{
    for (size_t i = 0; i < server->offer_count; i++)
        if (asb_streq(server->offers[i].policy->profile, name))
            return &server->offers[i];
    return NULL;
}

const asb_offer *asb_server_choose_offer(const asb_server *server, asb_request *request,
                                         const char *name)
{
    const asb_offer *offer = name ? asb_server_find_offer(server, name) : &server->offers[0];
    if (offer)
        return offer;
    ASB_AUTO_BUF asb_buf names = { 0 };
    for (size_t i = 0; i < server->offer_count; i++)
        asb_buf_printf(&names, "%s%s", i ? ", " : "", server->offers[i].policy->profile);
    asb_reply_problem(request, MHD_HTTP_BAD_REQUEST,
                      "the profile '%.80s' is not on offer; choose from %s", name,
                      asb_buf_str(&names));
    return NULL;
}

/* A host that must refuse a profile says so to the operator now, not to each client later. */
static int try_profile(asb_offer *offer, asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    int status = asb_sandbox_open(offer->policy, &sandbox, err);
    if (status == 0)
        offer->backend = asb_sandbox_spec(sandbox)->backend->name;
    return status;
}

static int add_offer(asb_server *server, const asb_policy *policy, asb_error *err)
{
    const asb_serve_config *config = server->config;
    if (asb_server_find_offer(server, policy->profile))
        return asb_usage(err, "rename one of the files, or list it once",
                         "two profiles are named '%s'", policy->profile);
    asb_offer *offer = &server->offers[server->offer_count++];
    offer->policy = policy;
    int status = try_profile(offer, err);
    if (status < 0)
        return status;
    const unsigned flags =
        (config->cold ? ASB_RUNNER_COLD : 0) | (config->fresh ? ASB_RUNNER_FRESH : 0);
    return asb_runner_new(policy, config->preload, flags, &offer->runner, err);
}

static void count_answer(void *userdata, unsigned status)
{
    asb_server *server = userdata;
    asb_metrics_add_answer(&server->metrics, status);
}

int asb_server_start(asb_serve_config *config, asb_server **ret, asb_error *err)
{
    ASB_AUTO_CLOSE int listen_fd = asb_address_listen(&config->address, err);
    if (listen_fd < 0)
        return listen_fd;
    ASB_AUTO(asb_server_freep) asb_server *server = malloc(sizeof *server);
    if (!server)
        return asb_no_memory(err);
    *server =
        (asb_server){ .config = config, .tasks = ASB_TASKS_INIT, .metrics = ASB_METRICS_INIT };
    asb_gate_init(&server->gate, config->jobs);
    asb_shelf_init(&server->shelf, config);
    asb_e2b_choose_domain(server);
    for (size_t i = 0; i < ASB_COUNT(server->creating); i++)
        pthread_mutex_init(&server->creating[i], NULL);

    int status =
        asb_boxes_init(&server->boxes, config->max_sandboxes, &server->tasks, &server->shelf, err);
    for (size_t i = 0; status == 0 && i < config->profile_count; i++)
        status = add_offer(server, config->profiles[i].policy, err);
    if (status < 0)
        return status;

    /* The other profiles may never be asked for, so they hold no sandbox until they are. */
    asb_runner_expect_job(server->offers[0].runner);
    asb_e2b_recall_paused(server);

    const asb_http_options options = {
        .tls_cert = config->tls_cert,
        .tls_key = config->tls_key,
        .max_connections = config->max_connections,
        .max_body_bytes = config->max_body_bytes,
        .max_spool_bytes = config->max_upload_bytes,
        .header_timeout_ms = config->header_timeout_ms,
        .admit = asb_routes_admit,
        .handle = asb_routes_handle,
        .answered = count_answer,
        .userdata = server,
    };
    status = asb_http_start(ASB_TAKE(listen_fd, -1), &options, &server->http, err);
    if (status == 0)
        *ret = ASB_TAKE(server, NULL);
    return status;
}

/* Enforces deadlines, then sleeps. True when a signal came. */
static bool tick(asb_server *server, int stop_fd, int sleep_ms)
{
    asb_http_tick(server->http);
    asb_boxes_reap(&server->boxes);
    asb_e2b_tend_paused(server);
    asb_shelf_tend(&server->shelf, &server->tasks);
    struct pollfd stop = { .fd = stop_fd, .events = POLLIN };
    struct signalfd_siginfo signal;
    return poll(&stop, 1, sleep_ms) > 0 && read(stop_fd, &signal, sizeof signal) > 0;
}

static void finish_answers(asb_server *server, int stop_fd, uint64_t patience_ms)
{
    const uint64_t deadline_ns = asb_deadline_ns((int64_t)patience_ms);
    while (asb_http_get_load(server->http).answering > 0 && asb_now_ns() < deadline_ns)
        if (tick(server, stop_fd, DRAIN_TICK_MS))
            break;
}

void asb_server_run(asb_server *server, int stop_fd)
{
    while (!tick(server, stop_fd, TICK_MS))
        continue;
    server->draining = true;
    finish_answers(server, stop_fd, server->config->drain_timeout_ms);
    asb_http_give_up(server->http);
    asb_boxes_end_all(&server->boxes);
    finish_answers(server, stop_fd, FAREWELL_MS);
}

void asb_server_free(asb_server *server)
{
    if (!server)
        return;
    /* Sandboxes end first, because connections and tasks may be blocked on them. */
    asb_boxes_end_all(&server->boxes);
    asb_http_stop(server->http);
    asb_tasks_wait(&server->tasks);
    for (size_t i = 0; i < server->offer_count; i++)
        asb_runner_free(server->offers[i].runner);
    asb_metrics_free(&server->metrics);
    asb_shelf_free(&server->shelf);
    free(server);
}
