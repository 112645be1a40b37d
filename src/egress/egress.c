/* The owner of a sandbox's routes and of the threads that serve its connections. */
#include "egress/egress.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "egress/connection.h"
#include "egress/proxy.h"
#include "egress/resolver.h"
#include "egress/thread.h"

typedef struct {
    asb_connection connection; /* first, so that report() finds the rest */
    asb_egress *egress;
    const asb_gateway *gateway; /* NULL for the proxy */
    const asb_door *door;       /* NULL for the proxy's port and the gateways' */
    bool is_query;
    pthread_t thread;
    atomic_bool finished;
} worker;

struct asb_egress {
    asb_routes routes;
    asb_doors doors;
    int stop_fd;
    worker *workers[ASB_EGRESS_CONNECTIONS_MAX];

    pthread_mutex_t report_lock;
    int (*report)(void *context, const asb_egress_decision *decision);
    void *context;
    atomic_uint refusals;
    atomic_uint
        sending; /* connections to byte gateways and doors whose program may have more to say */
};

static int load_routes(asb_routes *routes, const asb_egress_options *options, asb_error *err)
{
    int r = 0;

    for (const char *const *s = options->allow_hosts; r == 0 && s && *s; s++)
        r = asb_rules_add(&routes->rules, *s, err);
    for (const char *const *s = options->gateways; r == 0 && s && *s; s++)
        r = asb_gateways_add(&routes->gateways, *s, err);
    for (const char *const *s = options->gateway_headers; r == 0 && s && *s; s++)
        r = asb_gateways_add_header(&routes->gateways, *s, err);
    if (r == 0 && routes->rules.count > 0)
        r = asb_upstreams_load(&routes->upstreams, err);
    return r;
}

int asb_egress_new(const asb_egress_options *options, asb_egress **ret, asb_error *err)
{
    asb_egress *egress = malloc(sizeof *egress);
    if (!egress)
        return asb_no_memory(err);
    *egress = (asb_egress){
        .doors = { .rules = &egress->routes.rules,
                   .listen = options->listen,
                   .context = options->context,
                   .lock = PTHREAD_MUTEX_INITIALIZER },
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .report_lock = PTHREAD_MUTEX_INITIALIZER,
        .report = options->report,
        .context = options->context,
    };

    int r = egress->stop_fd < 0 ? asb_fail_errno(err, -errno, "cannot start the proxy")
                                : load_routes(&egress->routes, options, err);
    if (r < 0) {
        asb_egress_free(egress);
        return r;
    }
    *ret = egress;
    return 0;
}

static void reap(worker **slot)
{
    pthread_join((*slot)->thread, NULL);
    free(ASB_TAKE(*slot, NULL));
}

void asb_egress_free(asb_egress *egress)
{
    if (!egress)
        return;
    if (egress->stop_fd >= 0)
        eventfd_write(egress->stop_fd, 1);
    for (size_t i = 0; i < ASB_COUNT(egress->workers); i++)
        if (egress->workers[i])
            reap(&egress->workers[i]);

    free(egress->doors.items);
    pthread_mutex_destroy(&egress->doors.lock);
    asb_rules_clear(&egress->routes.rules);
    asb_upstreams_clear(&egress->routes.upstreams);
    asb_gateways_clear(&egress->routes.gateways);
    asb_closep(&egress->stop_fd);
    pthread_mutex_destroy(&egress->report_lock);
    free(egress);
}

size_t asb_egress_ports(const asb_egress *egress, uint16_t ret[static ASB_EGRESS_GATEWAYS_MAX + 1])
{
    size_t count = 0;

    if (egress->routes.rules.count > 0)
        ret[count++] = ASB_PROXY_PORT;
    for (size_t i = 0; i < egress->routes.gateways.count; i++)
        ret[count++] = egress->routes.gateways.items[i].port;
    return count;
}

int asb_egress_open_doors(asb_egress *egress)
{
    if (egress->routes.rules.count == 0)
        return 0;
    return asb_doors_open(&egress->doors);
}

static void add_proxy_variables(const asb_rules *rules, asb_strv *env)
{
    static const char *const proxies[] = { "http_proxy", "HTTP_PROXY", "https_proxy",
                                           "HTTPS_PROXY" };
    static const char *const loopback[] = { "localhost", "127.0.0.1", "::1" };
    char url[sizeof "http://127.0.0.1:65535"];
    ASB_AUTO_BUF asb_buf own = { 0 };

    snprintf(url, sizeof url, "http://127.0.0.1:%d", ASB_PROXY_PORT);
    for (size_t i = 0; i < ASB_COUNT(proxies); i++)
        asb_strv_set_env(env, proxies[i], url);
    asb_strv_set_env(env, "NODE_USE_ENV_PROXY", "1");

    /* Loopback means the sandbox's own, except in a spelling that a rule gives to the host. */
    for (size_t i = 0; i < ASB_COUNT(loopback); i++)
        if (!asb_rules_mention(rules, loopback[i]))
            asb_buf_printf(&own, "%s%s", own.size > 0 ? "," : "", loopback[i]);
    asb_strv_set_env(env, "no_proxy", asb_buf_str(&own));
    asb_strv_set_env(env, "NO_PROXY", asb_buf_str(&own));
    env->failed |= own.failed;
}

void asb_egress_environment(const asb_egress *egress, asb_strv *env)
{
    const asb_gateways *gateways = &egress->routes.gateways;

    if (egress->routes.rules.count > 0)
        add_proxy_variables(&egress->routes.rules, env);
    for (size_t i = 0; i < gateways->count; i++)
        asb_strv_set_env(env, gateways->items[i].variable, gateways->items[i].inside);
}

static int report(asb_connection *connection, const asb_egress_decision *decision)
{
    static const asb_egress_decision cut_off = {
        .reason = "the program was refused 10000 times, so it gets no more connections",
    };
    asb_egress *egress = ((worker *)connection)->egress;

    pthread_mutex_lock(&egress->report_lock);
    int r = egress->report(egress->context, decision);
    if (!decision->allowed && ++egress->refusals == ASB_EGRESS_REFUSALS_MAX)
        egress->report(egress->context, &cut_off);
    pthread_mutex_unlock(&egress->report_lock);
    return r;
}

static void *serve(void *argument)
{
    worker *w = argument;

    if (w->gateway)
        asb_gateway_serve(&w->connection, w->gateway);
    else if (w->is_query)
        asb_resolver_serve(&w->connection, &w->egress->doors);
    else if (w->door)
        asb_proxy_serve_door(&w->connection, &w->door->target);
    else
        asb_proxy_serve(&w->connection);
    asb_connection_close(&w->connection);
    w->finished = true;
    return NULL;
}

/* Frees the slots whose threads have finished, and returns the first empty one or -EMFILE. */
static int find_slot(asb_egress *egress)
{
    int found = -EMFILE;

    for (int i = (int)ASB_COUNT(egress->workers) - 1; i >= 0; i--) {
        if (egress->workers[i] && egress->workers[i]->finished)
            reap(&egress->workers[i]);
        if (!egress->workers[i])
            found = i;
    }
    return found;
}

static int start_worker(asb_egress *egress, const asb_gateway *gateway, const asb_door *door,
                        asb_egress_client *client)
{
    int slot = egress->refusals >= ASB_EGRESS_REFUSALS_MAX ? -EACCES : find_slot(egress);
    if (slot < 0)
        return slot;
    /* Not zeroed as a whole: most connections never touch most of their buffers. */
    worker *w = malloc(sizeof *w);
    if (!w)
        return -ENOMEM;
    asb_connection_init(&w->connection, &egress->routes, egress->stop_fd, client);
    w->connection.report = report;
    w->egress = egress;
    w->gateway = gateway;
    w->door = door;
    w->is_query = door && door == &egress->doors.items[ASB_RESOLVER_DOOR];
    atomic_init(&w->finished, false);
    if ((gateway && gateway->kind != ASB_GATEWAY_URL) || (door && !w->is_query)) {
        w->connection.sending = &egress->sending;
        egress->sending++;
    }

    int r = asb_thread_start(&w->thread, serve, w);
    if (r < 0) {
        asb_connection_sent_all(&w->connection);
        free(w);
        return r;
    }
    egress->workers[slot] = w;
    return 0;
}

int asb_egress_accept(asb_egress *egress, uint16_t port, asb_egress_client *client)
{
    const asb_endpoint inside = { .host.text = "127.0.0.1", .port = port };

    return start_worker(egress, asb_gateways_find(&egress->routes.gateways, &inside), NULL, client);
}

int asb_egress_accept_at_door(asb_egress *egress, uint32_t index, asb_egress_client *client)
{
    const asb_door *door = asb_doors_get(&egress->doors, index);
    if (!door)
        return -EINVAL;
    return start_worker(egress, NULL, door, client);
}

void asb_egress_flush(const asb_egress *egress, int timeout_ms)
{
    uint64_t deadline_ns = asb_deadline_ns(timeout_ms);

    while (egress->sending > 0 && asb_now_ns() < deadline_ns)
        poll(NULL, 0, 1);
}
