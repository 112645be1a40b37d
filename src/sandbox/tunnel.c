/* Joins the connections that the guest accepts to the proxy, and the proxy's verdicts to results.
 */
#include "sandbox/tunnel.h"

#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "egress/egress.h"

enum { HINTS_MAX = 5, FLUSH_MS = 1000 };

_Static_assert(ASB_EGRESS_GATEWAYS_MAX + 1 <= ASB_PORTS_MAX, "every port must fit in HELLO");

struct asb_tunnels {
    asb_egress *egress;
    asb_audit *audit;
    uint16_t ports[ASB_EGRESS_GATEWAYS_MAX + 1];
    size_t port_count;
    bool one_shot;

    pthread_mutex_t lock; /* guards what follows, which waits for the next result */
    bool refused;
    asb_strv hints;
};

typedef struct {
    asb_egress_client client; /* first, so that its calls find the rest */
    asb_channel *channel;
    asb_reader unread; /* of the current frame */
    bool at_end;       /* the program has finished sending */
} tunnel;

static ssize_t tunnel_read(asb_egress_client *client, void *out, size_t size, int timeout_ms)
{
    tunnel *t = (tunnel *)client;
    uint64_t deadline_ns = asb_deadline_ns(timeout_ms);

    while (t->unread.left == 0) {
        asb_frame frame;
        int r = asb_channel_next(t->channel, t->at_end ? 0 : deadline_ns, &frame);
        if (r < 0)
            return r == -ETIMEDOUT && t->at_end ? 0 : r;
        if (frame.type == ASB_F_EOF) {
            t->at_end = true;
            return 0;
        }
        if (frame.type != ASB_F_DATA || t->at_end)
            return -EPIPE;
        t->unread = frame.body;
    }
    size = ASB_MIN(size, t->unread.left);
    memcpy(out, t->unread.at, size);
    t->unread.at += size;
    t->unread.left -= size;
    return (ssize_t)size;
}

static int tunnel_write(asb_egress_client *client, const void *data, size_t size)
{
    return asb_channel_write(((tunnel *)client)->channel, data, size, ASB_NEVER);
}

static int tunnel_write_from_pipe(asb_egress_client *client, int pipe_fd, size_t size)
{
    return asb_channel_splice(((tunnel *)client)->channel, pipe_fd, size);
}

static void tunnel_end_writing(asb_egress_client *client)
{
    asb_channel_tell(((tunnel *)client)->channel, ASB_F_EOF, NULL, 0);
}

static void tunnel_close(asb_egress_client *client)
{
    asb_channel_close(((tunnel *)client)->channel);
    free(client);
}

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
        .context = tunnels,
    };
    int r = check_isolation(spec, link, err);
    if (r == 0)
        r = asb_egress_new(&options, &tunnels->egress, err);
    if (r < 0)
        return r;

    r = asb_set_nonblocking(link->stream_fd);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot prepare the sandbox's stream");
    /* With a whole window in the kernel, a download is seldom queued and copied a second time. */
    setsockopt(link->stream_fd, SOL_SOCKET, SO_SNDBUF, &(int){ ASB_WINDOW }, sizeof(int));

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

int asb_tunnels_accept(asb_tunnels *tunnels, uint32_t index, asb_channel *channel)
{
    if (index >= tunnels->port_count)
        return -EINVAL;
    tunnel *t = malloc(sizeof *t);
    if (!t)
        return -ENOMEM;
    *t = (tunnel){ { tunnel_read, tunnel_write, tunnel_write_from_pipe, tunnel_end_writing,
                     tunnel_close },
                   channel };

    int r = asb_egress_accept(tunnels->egress, tunnels->ports[index], &t->client);
    if (r < 0)
        free(t);
    return r;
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
