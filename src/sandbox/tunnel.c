/* Joins the connections that the guest accepts to the proxy, and the proxy's verdicts to results.
 */
#include "sandbox/tunnel.h"

#include <pthread.h>

#include "core/session/session.h"
#include "egress/doors.h"
#include "sandbox/channel_client.h"

enum { HINTS_MAX = 5, FLUSH_MS = 1000 };

_Static_assert(ASB_EGRESS_GATEWAYS_MAX + 1 <= ASB_PORTS_MAX, "every port must fit in HELLO");
_Static_assert(ASB_PORTS_MAX + ASB_EGRESS_DOORS_MAX <= ASB_LISTENERS_MAX, "and every door");

struct asb_tunnels {
    asb_egress *egress;
    asb_audit *audit;
    asb_session *session;
    uint16_t ports[ASB_EGRESS_GATEWAYS_MAX + 1];
    size_t port_count;
    bool one_shot;

    pthread_mutex_t lock; /* guards what follows, which waits for the next result */
    bool refused;
    asb_strv hints;
};

static void add_hint(asb_tunnels *tunnels, const asb_egress_decision *decision)
{
    ASB_AUTO_BUF asb_buf hint = { 0 };

    asb_buf_printf(&hint, "A connection %s: %s.", decision->allowed ? "failed" : "was refused",
                   decision->reason);
    pthread_mutex_lock(&tunnels->lock);
    tunnels->refused |= !decision->allowed;
    if (!hint.failed && tunnels->hints.count < HINTS_MAX &&
        !asb_strv_contains(&tunnels->hints, hint.data))
        asb_strv_add(&tunnels->hints, hint.data);
    pthread_mutex_unlock(&tunnels->lock);
}

static int on_decision(void *context, const asb_egress_decision *decision)
{
    asb_tunnels *tunnels = context;

    if (decision->reason)
        add_hint(tunnels, decision);
    return asb_audit_network(tunnels->audit, decision);
}

/* To the guest, a door's index comes after those of the ports. */
static void on_door(void *context, const asb_egress_door *door)
{
    asb_session *session = ((asb_tunnels *)context)->session;
    ASB_AUTO_BUF asb_buf body = { 0 };

    asb_put_u32(&body, ASB_PORTS_MAX + door->index);
    asb_put_u32(&body, door->for_queries);
    asb_put_u32(&body, door->port);
    asb_put_bytes(&body, door->address, door->address_size);
    if (body.failed)
        return;
    pthread_mutex_lock(&session->lock);
    asb_session_send(session, 0, ASB_F_LISTEN, body.data, body.size);
    pthread_mutex_unlock(&session->lock);
}

/*
 * An allow-list means nothing beside an open network, and on a shared loopback anybody could use
 * a gateway's key. So --best-effort does not excuse this; only a measurement's control does.
 */
static int check_isolation(const asb_spec *spec, const asb_link *link, asb_error *err)
{
    if (spec->policy->off & ASB_BIT(ASB_P_NETWORK))
        return 0;
    if (!asb_policy_wants(spec->policy, ASB_P_NETWORK))
        return asb_usage(err, "use the hardened or agent profile, with no --network",
                         "--allow-host and --gateway need a sandbox that has no other network");
    if (!link->private_loopback)
        return asb_refuse(err, -ENOTSUP, "use the native, docker, podman or gvisor back end",
                          "--allow-host and --gateway need a private loopback, which %s lacks here",
                          spec->backend->name);
    return 0;
}

static int start(asb_tunnels *tunnels, const asb_spec *spec, asb_link *link, asb_error *err)
{
    const asb_egress_options options = {
        .allow_hosts = asb_strv_items(&spec->policy->allow_hosts),
        .gateways = asb_strv_items(&spec->policy->gateways),
        .gateway_headers = asb_strv_items(&spec->policy->gateway_headers),
        .report = on_decision,
        .listen = on_door,
        .context = tunnels,
    };
    int r = check_isolation(spec, link, err);
    if (r == 0)
        r = asb_egress_new(&options, &tunnels->egress, err);
    if (r < 0)
        return r;

    r = asb_channel_client_prepare(link->stream_fd, err);
    if (r < 0)
        return r;

    tunnels->port_count = asb_egress_ports(tunnels->egress, tunnels->ports);
    link->setup.port_count = (uint32_t)tunnels->port_count;
    for (size_t i = 0; i < tunnels->port_count; i++)
        link->setup.ports[i] = tunnels->ports[i];

    asb_egress_environment(tunnels->egress, &link->setup.env);
    return link->setup.env.failed ? asb_no_memory(err) : 0;
}

int asb_tunnels_new(const asb_order *order, asb_link *link, asb_audit *audit, asb_tunnels **ret,
                    asb_error *err)
{
    asb_tunnels *tunnels = malloc(sizeof *tunnels);
    if (!tunnels)
        return asb_no_memory(err);
    *tunnels = (asb_tunnels){ .audit = audit,
                              .one_shot = order->one_shot,
                              .lock = PTHREAD_MUTEX_INITIALIZER };

    int r = start(tunnels, order->spec, link, err);
    if (r < 0) {
        asb_tunnels_free(tunnels);
        return r;
    }
    *ret = tunnels;
    return 0;
}

static int accept_connection(void *userdata, uint32_t index, asb_channel *channel)
{
    asb_tunnels *tunnels = userdata;
    const bool is_door = index >= ASB_PORTS_MAX;
    int r;

    if (!is_door && index >= tunnels->port_count)
        return -EPROTO;
    asb_egress_client *client =
        asb_channel_client_new(channel, index == ASB_PORTS_MAX + ASB_RESOLVER_DOOR);
    if (!client)
        return -ENOMEM;
    if (is_door)
        r = asb_egress_accept_at_door(tunnels->egress, index - ASB_PORTS_MAX, client);
    else
        r = asb_egress_accept(tunnels->egress, tunnels->ports[index], client);
    if (r < 0)
        free(client);
    return r;
}

int asb_tunnels_serve(asb_tunnels *tunnels, asb_session *session, asb_error *err)
{
    if (!tunnels)
        return 0;
    tunnels->session = session;
    session->accept = accept_connection;
    session->accept_userdata = tunnels;
    if (asb_egress_open_doors(tunnels->egress) < 0)
        return asb_no_memory(err);
    return 0;
}

void asb_tunnels_report(asb_tunnels *tunnels, asb_result *result)
{
    if (!tunnels)
        return;
    /* The sandbox is about to close, and a program may write to a socket and exit at once. */
    if (tunnels->one_shot && !result->timed_out)
        asb_egress_flush(tunnels->egress, FLUSH_MS);
    pthread_mutex_lock(&tunnels->lock);
    if (ASB_TAKE(tunnels->refused, false))
        result->hits |= ASB_HIT_NETWORK;
    asb_strv_extend(&result->hints, asb_strv_items(&tunnels->hints));
    asb_strv_free(&tunnels->hints);
    pthread_mutex_unlock(&tunnels->lock);
}

void asb_tunnels_free(asb_tunnels *tunnels)
{
    if (!tunnels)
        return;
    asb_egress_free(tunnels->egress);
    asb_strv_free(&tunnels->hints);
    pthread_mutex_destroy(&tunnels->lock);
    free(tunnels);
}
