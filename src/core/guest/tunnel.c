/* Connections to the sandbox's loopback ports, each carried to the host as a channel. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "core/guest/channel.h"

/* Each may hold a window's worth of memory. Those past this wait in the listener's queue. */
enum { CONNECTIONS_MAX = 64 };

typedef struct {
    guest_channel channel;
    bool sent_eof;
} tunnel;

static uint64_t step(guest *g, guest_channel *channel)
{
    tunnel *t = (tunnel *)channel;
    if (channel->source_fds[0] < 0 && !t->sent_eof) {
        guest_channel_send(g, channel, asb_frame_begin(&g->out, channel->id, ASB_F_EOF));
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
    (void)channel;
    g->connection_count--;
}

static const guest_channel_ops tunnel_ops = { NULL, step, destroy };

bool guest_tunnel_has_room(const guest *g)
{
    return g->connection_count < CONNECTIONS_MAX && g->channel_count < GUEST_CHANNELS_MAX &&
           g->out.size < GUEST_OUT_HIGH;
}

void guest_tunnel_accept(guest *g, uint32_t index)
{
    if (!guest_tunnel_has_room(g))
        return;
    ASB_AUTO_CLOSE int fd = accept4(g->listen_fds[index], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    ASB_AUTO_CLOSE int sink_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (sink_fd < 0)
        return;
    const uint32_t id = ASB_GUEST_CHANNEL | ++g->connections_made;
    tunnel *t = guest_channel_new(g, id, &tunnel_ops, sizeof *t);
    if (!t)
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    t->channel.source_fds[0] = ASB_TAKE(fd, -1);
    t->channel.sink_fd = ASB_TAKE(sink_fd, -1);
    g->connection_count++;
    size_t start = asb_frame_begin(&g->out, id, ASB_F_ACCEPT);
    asb_put_u32(&g->out, index);
    asb_frame_end(&g->out, start, &g->seal);
}

static int listen_on(uint16_t port)
{
    const struct sockaddr_in address = { .sin_family = AF_INET,
                                         .sin_port = htons(port),
                                         .sin_addr = { htonl(INADDR_LOOPBACK) } };
    ASB_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return asb_errno();
    if (bind(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        return asb_errno();
    if (listen(fd, 128) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

int guest_tunnel_listen(guest *g, asb_error *err)
{
    for (uint32_t i = 0; i < g->setup.port_count; i++) {
        g->listen_fds[i] = listen_on((uint16_t)g->setup.ports[i]);
        if (g->listen_fds[i] < 0)
            return asb_fail_errno(err, g->listen_fds[i],
                                  "cannot listen on port %u inside the sandbox", g->setup.ports[i]);
    }
    return 0;
}
