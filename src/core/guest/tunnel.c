/*
 * Connections that are carried over the stream, each as a channel: outward, from one of the guest's
 * listeners, or inward, from the host to a port of the program's.
 */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "core/guest/channel.h"
#include "core/guest/listeners.h"

enum {
    /* Outward ones. Each may hold a window's worth of memory. The rest wait in a listener's queue.
     */
    CONNECTIONS_MAX = 64,
    QUERY_MAX = 512,
    CONNECT_PATIENCE_MS = 10000,
};

typedef struct {
    guest_channel channel;
    bool outward, sent_eof;

    /* An inward one, until it is connected. */
    int connecting_fd; /* or -1 */
    uint16_t port;
    bool tried_v6;
    uint64_t give_up_ns;

    /* A query. */
    int reply_fd; /* the listener's; borrowed */
    struct sockaddr_in asker;
} tunnel;

static void send_empty(guest *g, guest_channel *channel, asb_frame_type type)
{
    guest_channel_send(g, channel, asb_frame_begin(&g->out, channel->id, type));
}

/* The channel reads from one descriptor and writes to another, and closes each at its end. */
static int attach(tunnel *t, int socket_fd)
{
    t->channel.source_fds[0] = socket_fd;
    setsockopt(socket_fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    t->channel.sink_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 3);
    if (t->channel.sink_fd < 0)
        return asb_errno();
    return 0;
}

static int start_connecting(tunnel *t, const uint8_t *bytes, size_t size)
{
    guest_address address;
    const socklen_t length = guest_address_make(bytes, size, t->port, &address);

    asb_closep(&t->connecting_fd);
    t->connecting_fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (t->connecting_fd < 0)
        return asb_errno();
    if (connect(t->connecting_fd, &address.any, length) < 0 && errno != EINPROGRESS)
        return asb_errno();
    return 0;
}

/* 0 once it is connected, or -EINPROGRESS. */
static int connection_state(const tunnel *t)
{
    struct pollfd ready = { t->connecting_fd, POLLOUT, 0 };
    int error = 0;

    if (poll(&ready, 1, 0) <= 0)
        return -EINPROGRESS;
    if (getsockopt(t->connecting_fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error }) <
        0)
        return asb_errno();
    return -error;
}

/* A server on `localhost` may have taken either of its addresses. */
static int try_next_address(tunnel *t)
{
    if (ASB_TAKE(t->tried_v6, true))
        return -ECONNREFUSED;
    if (start_connecting(t, in6addr_loopback.s6_addr, sizeof in6addr_loopback) < 0)
        return -ECONNREFUSED;
    return -EINPROGRESS;
}

/* On loopback this takes no time, unless the server's queue is full. So it is polled. */
static uint64_t step_connecting(guest *g, tunnel *t)
{
    int r = connection_state(t);
    if (r < 0 && r != -EINPROGRESS)
        r = try_next_address(t);
    if (r == -EINPROGRESS && !t->channel.cancelled && asb_now_ns() < t->give_up_ns)
        return asb_now_ns() + ASB_MS;
    if (r == -EINPROGRESS)
        r = -ETIMEDOUT;
    if (r == 0)
        r = attach(t, ASB_TAKE(t->connecting_fd, -1));
    if (r < 0)
        guest_channel_finish(g, &t->channel, r);
    else
        send_empty(g, &t->channel, ASB_F_STARTED);
    return ASB_NEVER;
}

static uint64_t step(guest *g, guest_channel *channel)
{
    tunnel *t = (tunnel *)channel;
    if (t->connecting_fd >= 0)
        return step_connecting(g, t);
    if (channel->source_fds[0] < 0 && !t->sent_eof) {
        send_empty(g, channel, ASB_F_EOF);
        t->sent_eof = true;
    }
    if (channel->sink_fd >= 0 && guest_channel_sink_idle(channel) &&
        (channel->got_eof || channel->cancelled)) {
        shutdown(channel->sink_fd, SHUT_WR);
        asb_closep(&channel->sink_fd);
    }
    if (channel->sink_error || (channel->sink_fd < 0 && (t->sent_eof || channel->cancelled)))
        guest_channel_finish(g, channel, channel->sink_error);
    return ASB_NEVER;
}

static void destroy(guest *g, guest_channel *channel)
{
    tunnel *t = (tunnel *)channel;
    asb_closep(&t->connecting_fd);
    if (t->outward)
        g->connection_count--;
}

static void send_reply(guest *g, guest_channel *channel, asb_frame *frame)
{
    const tunnel *t = (tunnel *)channel;
    (void)g;
    if (frame->type == ASB_F_REPLY)
        sendto(t->reply_fd, frame->body.at, frame->body.left, 0, (const struct sockaddr *)&t->asker,
               sizeof t->asker);
}

static uint64_t step_query(guest *g, guest_channel *channel)
{
    if (channel->got_eof || channel->cancelled)
        guest_channel_finish(g, channel, 0);
    return ASB_NEVER;
}

static const guest_channel_ops connection_ops = { NULL, step, destroy };
static const guest_channel_ops query_ops = { send_reply, step_query, destroy };

bool guest_tunnel_has_room(const guest *g)
{
    return g->connection_count < CONNECTIONS_MAX && g->channel_count < GUEST_CHANNELS_MAX &&
           g->out.size < GUEST_OUT_HIGH;
}

static tunnel *open_outward(guest *g, const guest_listener *listener, const guest_channel_ops *ops)
{
    const uint32_t id = ASB_GUEST_CHANNEL | ++g->connections_made;
    tunnel *t = guest_channel_new(g, id, ops, sizeof *t);
    if (!t)
        return NULL;
    t->outward = true;
    t->connecting_fd = -1;
    g->connection_count++;
    const size_t start = asb_frame_begin(&g->out, id, ASB_F_ACCEPT);
    asb_put_u32(&g->out, listener->index);
    asb_frame_end(&g->out, start, &g->seal);
    return t;
}

static void accept_connection(guest *g, const guest_listener *listener)
{
    ASB_AUTO_CLOSE int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    tunnel *t = open_outward(g, listener, &connection_ops);
    if (t)
        t->channel.sink_error = attach(t, ASB_TAKE(fd, -1));
}

/* The guest does not read the query: the host does, and sends what to reply. */
static void accept_query(guest *g, const guest_listener *listener)
{
    uint8_t query[QUERY_MAX];
    struct sockaddr_in asker;

    const ssize_t size = recvfrom(listener->fd, query, sizeof query, 0, (struct sockaddr *)&asker,
                                  &(socklen_t){ sizeof asker });
    if (size <= 0)
        return;
    tunnel *t = open_outward(g, listener, &query_ops);
    if (!t)
        return;
    t->reply_fd = listener->fd;
    t->asker = asker;
    const size_t start = asb_frame_begin(&g->out, t->channel.id, ASB_F_DATA);
    asb_buf_add(&g->out, query, (size_t)size);
    guest_channel_send(g, &t->channel, start);
    send_empty(g, &t->channel, ASB_F_EOF);
}

void guest_tunnel_accept(guest *g, const guest_listener *listener)
{
    if (!guest_tunnel_has_room(g))
        return;
    if (listener->for_queries)
        accept_query(g, listener);
    else
        accept_connection(g, listener);
}

void guest_tunnel_connect(guest *g, asb_frame *frame)
{
    static const uint8_t loopback[] = { 127, 0, 0, 1 };

    tunnel *t = guest_channel_new(g, frame->channel, &connection_ops, sizeof *t);
    if (!t)
        return;
    t->connecting_fd = -1;
    t->port = (uint16_t)asb_get_u32(&frame->body);
    t->give_up_ns = asb_deadline_ns(CONNECT_PATIENCE_MS);
    /* Or whoever can reach the published port could use the proxy, and a gateway's key. */
    if (guest_listeners_have(g, t->port)) {
        guest_channel_finish(g, &t->channel, -EACCES);
        return;
    }
    int r = start_connecting(t, loopback, sizeof loopback);
    if (r < 0)
        r = try_next_address(t);
    if (r < 0 && r != -EINPROGRESS)
        guest_channel_finish(g, &t->channel, r);
}
