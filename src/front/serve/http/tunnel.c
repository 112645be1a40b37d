/* It holds one block for each direction, so a side that does not read slows the other. */
#include "front/serve/http/tunnel.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"

enum {
    BLOCK = 32 * 1024,
    LINGER_MS = 1000, /* for the last bytes of a side that has gone */
};

typedef struct {
    int from_fd, to_fd;
    asb_buf *held;
    bool ended;
} flow;

static struct pollfd awaited(const flow *way)
{
    if (way->ended)
        return (struct pollfd){ .fd = -1 };
    if (way->held->size > 0)
        return (struct pollfd){ .fd = way->to_fd, .events = POLLOUT };
    return (struct pollfd){ .fd = way->from_fd, .events = POLLIN };
}

static void advance(flow *way)
{
    ssize_t size;
    if (way->held->size > 0) {
        size = send(way->to_fd, way->held->data, way->held->size, MSG_DONTWAIT | MSG_NOSIGNAL);
        asb_buf_drop(way->held, (size_t)ASB_MAX(size, 0));
    } else {
        char block[BLOCK];
        size = recv(way->from_fd, block, sizeof block, MSG_DONTWAIT);
        asb_buf_add(way->held, block, (size_t)ASB_MAX(size, 0));
    }
    way->ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

void asb_tunnel_carry(asb_tunnel *tunnel, int client_fd, int gone_fd)
{
    flow in = { client_fd, tunnel->server_fd, &tunnel->to_server, false };
    flow out = { tunnel->server_fd, client_fd, &tunnel->to_client, false };
    uint64_t deadline_ns = ASB_NEVER;
    while (!out.ended && !in.held->failed && !out.held->failed && asb_now_ns() < deadline_ns) {
        const bool lingering = deadline_ns != ASB_NEVER;
        struct pollfd events[] = { awaited(&in),
                                   awaited(&out),
                                   { .fd = lingering ? -1 : gone_fd, .events = POLLIN } };
        if (poll(events, ASB_COUNT(events), asb_timeout_ms(deadline_ns)) < 0 && errno != EINTR)
            return;
        if (events[0].revents)
            advance(&in);
        if (events[0].revents && in.ended)
            shutdown(tunnel->server_fd, SHUT_WR);
        if (events[1].revents)
            advance(&out);
        if (!lingering && (events[2].revents || in.ended))
            deadline_ns = asb_deadline_ns(LINGER_MS);
    }
}

void asb_tunnel_free(asb_tunnel *tunnel)
{
    if (!tunnel)
        return;
    asb_closep(&tunnel->server_fd);
    asb_buf_free(&tunnel->to_server);
    asb_buf_free(&tunnel->to_client);
    free(tunnel);
}
