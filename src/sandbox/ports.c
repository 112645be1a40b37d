/*
 * Carries connections from the host to ports inside, over the guest's stream. Each listener has a
 * thread, and so has each connection. The program gains no way out by it: it can only answer.
 */
#include "sandbox/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/io.h"
#include "core/policy/settings.h"
#include "egress/relay.h"
#include "egress/thread.h"
#include "sandbox/channel_client.h"
#include "sandbox/handle.h"

enum { LISTENERS_MAX = 64, CONNECTIONS_MAX = 256, CONNECT_MS = 30000, PAUSE_MS = 20 };

typedef struct {
    asb_ports *ports;
    int fd;
    uint16_t port, host_port;
    pthread_t thread;
} listener;

typedef struct {
    asb_connection connection;
    asb_ports *ports;
    int fd;
    uint16_t port;
    asb_channel *channel; /* NULL until it is connected inside */
    pthread_t thread;
    atomic_bool finished;
} carrier;

struct asb_ports {
    asb_session *session;
    int stop_fd;
    pthread_mutex_t lock; /* guards what follows */
    listener listeners[LISTENERS_MAX];
    size_t listener_count;
    carrier *carriers[CONNECTIONS_MAX];
};

static int connect_inside(asb_session *session, uint16_t port, asb_channel **ret)
{
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    ASB_AUTO_BUF asb_buf body = { 0 };
    asb_frame frame;

    asb_put_u32(&body, port);
    int r = asb_channel_open(session, ASB_F_CONNECT, &body, NULL, NULL, &channel);
    if (r == 0)
        r = asb_channel_next(channel, asb_deadline_ns(CONNECT_MS), &frame);
    if (r < 0)
        return r;
    if (frame.type != ASB_F_STARTED)
        return asb_get_u32(&frame.body) == EACCES ? -EACCES : -ECONNREFUSED;
    *ret = ASB_TAKE(channel, NULL);
    return 0;
}

static void *carry(void *argument)
{
    carrier *c = argument;
    asb_egress_client *client = NULL;

    if (c->channel || connect_inside(c->ports->session, c->port, &c->channel) == 0)
        client = asb_channel_client_new(c->channel, false);
    if (client) {
        asb_connection_init(&c->connection, NULL, c->ports->stop_fd, client);
        c->connection.server_fd = ASB_TAKE(c->fd, -1);
        asb_relay(&c->connection, NULL);
        asb_connection_close(&c->connection);
    } else {
        asb_channel_close(c->channel);
        asb_closep(&c->fd);
    }
    c->finished = true;
    return NULL;
}

static void reap(carrier **slot)
{
    pthread_join((*slot)->thread, NULL);
    free(ASB_TAKE(*slot, NULL));
}

/* With the lock held. */
static carrier **find_slot(asb_ports *ports)
{
    carrier **found = NULL;

    for (carrier **slot = ports->carriers; slot < ports->carriers + CONNECTIONS_MAX; slot++) {
        if (*slot && (*slot)->finished)
            reap(slot);
        if (!*slot)
            found = slot;
    }
    return found;
}

/* Takes `fd` and `channel`, which may be NULL, if it succeeds. -EMFILE while there is no room. */
static int start_carrier(asb_ports *ports, int fd, uint16_t port, asb_channel *channel)
{
    /* Not zeroed as a whole: most connections never touch most of their buffers. */
    ASB_AUTO_FREE carrier *c = malloc(sizeof *c);
    if (!c)
        return -ENOMEM;
    c->ports = ports;
    c->fd = fd;
    c->port = port;
    c->channel = channel;
    atomic_init(&c->finished, false);

    pthread_mutex_lock(&ports->lock);
    carrier **slot = find_slot(ports);
    int r = slot ? asb_thread_start(&c->thread, carry, c) : -EMFILE;
    if (r == 0)
        *slot = ASB_TAKE(c, NULL);
    pthread_mutex_unlock(&ports->lock);
    return r;
}

/* False once the sandbox is closing. */
static bool wait_for(const asb_ports *ports, int fd, int timeout_ms)
{
    struct pollfd fds[] = { { ports->stop_fd, POLLIN, 0 }, { fd, POLLIN, 0 } };
    poll(fds, ASB_COUNT(fds), timeout_ms);
    return fds[0].revents == 0;
}

static void *accept_all(void *argument)
{
    const listener *l = argument;
    ASB_AUTO_CLOSE int fd = -1;

    /* Short of descriptors or of room, it pauses, and further connections wait in the queue. */
    for (bool stuck = false; wait_for(l->ports, stuck ? -1 : l->fd, stuck ? PAUSE_MS : -1);) {
        if (fd < 0)
            fd = accept4(l->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        stuck = fd < 0 || start_carrier(l->ports, fd, l->port, NULL) < 0;
        if (!stuck)
            fd = -1;
    }
    return NULL;
}

static int listen_on_host(uint16_t *host_port)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(*host_port),
                                   .sin_addr = { htonl(INADDR_LOOPBACK) } };

    ASB_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return asb_errno();
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)); /* connections inherit it */
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return asb_errno();
    if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof address }) < 0)
        return asb_errno();
    *host_port = ntohs(address.sin_port);
    return ASB_TAKE(fd, -1);
}

static int log_listener(asb_audit *audit, const listener *l, asb_error *err)
{
    char address[32];

    snprintf(address, sizeof address, "127.0.0.1:%u", l->host_port);
    return asb_audit_published(audit, l->port, address, err);
}

/* With the lock held. Returns the host's port. */
static int add_listener(asb_ports *ports, asb_audit *audit, uint16_t port, uint16_t host_port,
                        asb_error *err)
{
    for (const listener *l = ports->listeners; l < ports->listeners + ports->listener_count; l++)
        if (l->port == port && (host_port == 0 || host_port == l->host_port))
            return l->host_port;
    if (ports->listener_count == LISTENERS_MAX)
        return asb_usage(err, NULL, "a sandbox can publish at most %d ports", LISTENERS_MAX);

    ASB_AUTO_CLOSE int fd = listen_on_host(&host_port);
    if (fd < 0)
        return asb_fail(err, fd, "name another port for the host; 0 picks a free one",
                        "cannot publish port %u at 127.0.0.1:%u: %s", port, host_port,
                        strerror(-fd));
    listener *l = &ports->listeners[ports->listener_count];
    *l = (listener){ .ports = ports, .fd = fd, .port = port, .host_port = host_port };
    int r = log_listener(audit, l, err);
    if (r < 0)
        return r;
    r = asb_thread_start(&l->thread, accept_all, l);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start a thread for port %u", port);
    fd = -1;
    ports->listener_count++;
    return host_port;
}

void asb_ports_free(asb_ports *ports)
{
    if (!ports)
        return;
    eventfd_write(ports->stop_fd, 1);
    for (size_t i = 0; i < ports->listener_count; i++) {
        pthread_join(ports->listeners[i].thread, NULL);
        close(ports->listeners[i].fd);
    }
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (ports->carriers[i])
            reap(&ports->carriers[i]);
    close(ports->stop_fd);
    pthread_mutex_destroy(&ports->lock);
    free(ports);
}

/* With the sandbox's lock held, which keeps it from closing. */
static int prepare(asb_sandbox *sandbox, asb_error *err)
{
    if (sandbox->closed)
        return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "the sandbox was closed");
    if (sandbox->ports)
        return 0;
    if (!sandbox->link.private_loopback)
        return asb_refuse(err, -ENOTSUP, "connect to the port itself, or drop --network",
                          "a port can be published only from a sandbox with a private loopback, "
                          "which this one on %s lacks",
                          sandbox->order.spec->backend->name);
    int r = asb_channel_client_prepare(sandbox->link.stream_fd, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return asb_fail_errno(err, -errno, "cannot publish a port");
    sandbox->ports = malloc(sizeof *sandbox->ports);
    if (!sandbox->ports)
        return asb_no_memory(err);
    *sandbox->ports = (asb_ports){ .session = &sandbox->session,
                                   .stop_fd = ASB_TAKE(stop_fd, -1),
                                   .lock = PTHREAD_MUTEX_INITIALIZER };
    return 0;
}

int asb_sandbox_forward(asb_sandbox *sandbox, unsigned port, unsigned host_port,
                        unsigned *ret_host_port, asb_error *err)
{
    if (port == 0 || port > UINT16_MAX || host_port > UINT16_MAX)
        return asb_usage(err, NULL, "a port is a number from 1 to 65535");
    pthread_mutex_lock(&sandbox->lock);
    int r = prepare(sandbox, err);
    if (r == 0) {
        pthread_mutex_lock(&sandbox->ports->lock);
        r = add_listener(sandbox->ports, sandbox->audit, (uint16_t)port, (uint16_t)host_port, err);
        pthread_mutex_unlock(&sandbox->ports->lock);
    }
    pthread_mutex_unlock(&sandbox->lock);
    if (r < 0)
        return r;
    *ret_host_port = (unsigned)r;
    return 0;
}

int asb_ports_publish(asb_sandbox *sandbox, asb_error *err)
{
    const asb_policy *policy = sandbox->policy;

    for (size_t i = 0; i < policy->publish.count; i++) {
        unsigned port, asked, given;
        int r = asb_parse_published(policy->publish.items[i], &asked, &port, err);
        if (r == 0)
            r = asb_sandbox_forward(sandbox, port, asked, &given, err);
        if (r < 0)
            return r;
        if (asked == 0)
            asb_policy_notify(policy, "port %u is at 127.0.0.1:%u", port, given);
    }
    return 0;
}

/* Takes `channel` if it succeeds. Returns our end of the socket. */
static int carry_to_socket(asb_sandbox *sandbox, asb_channel *channel, asb_error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_fail_errno(err, -errno, "cannot create a socket");
    pthread_mutex_lock(&sandbox->lock);
    int r = sandbox->closed ? -EPIPE : asb_set_nonblocking(pair[1]);
    if (r == 0)
        r = start_carrier(sandbox->ports, pair[1], 0, channel);
    pthread_mutex_unlock(&sandbox->lock);
    if (r == 0)
        return pair[0];
    close(pair[0]);
    close(pair[1]);
    return asb_fail_errno(err, r, "cannot carry one more connection into the sandbox");
}

int asb_sandbox_dial(asb_sandbox *sandbox, uint16_t port, asb_error *err)
{
    asb_channel *channel = NULL;

    pthread_mutex_lock(&sandbox->lock);
    int r = prepare(sandbox, err);
    pthread_mutex_unlock(&sandbox->lock);
    if (r < 0)
        return r;
    r = connect_inside(&sandbox->session, port, &channel);
    if (r == -EPIPE)
        return asb_sandbox_explain(sandbox, r, err);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot connect to port %u in the sandbox", port);
    int fd = carry_to_socket(sandbox, channel, err);
    if (fd < 0)
        asb_channel_close(channel);
    return fd;
}
