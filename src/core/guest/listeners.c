/* Listening inside the sandbox, on the addresses and ports that the host names. */
#include "core/guest/listeners.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

enum { LOOPBACK_INDEX = 1, BACKLOG = 128 };

socklen_t guest_address_make(const uint8_t *bytes, size_t size, uint16_t port, guest_address *ret)
{
    memset(ret, 0, sizeof *ret);
    if (size == sizeof ret->v4.sin_addr) {
        ret->v4.sin_family = AF_INET;
        ret->v4.sin_port = htons(port);
        memcpy(&ret->v4.sin_addr, bytes, size);
        return sizeof ret->v4;
    }
    ret->v6.sin6_family = AF_INET6;
    ret->v6.sin6_port = htons(port);
    memcpy(&ret->v6.sin6_addr, bytes, ASB_MIN(size, sizeof ret->v6.sin6_addr));
    return sizeof ret->v6;
}

/*
 * Gives the sandbox's loopback device one more address, so that a connection to it stays inside.
 * It takes CAP_NET_ADMIN, and the kernel has done it by the time that send() returns.
 */
static void adopt_address(uint8_t family, const uint8_t *bytes, size_t size)
{
    struct {
        struct nlmsghdr header;
        struct ifaddrmsg body;
        struct rtattr attribute;
        uint8_t address[sizeof(struct in6_addr)];
    } request = {
        .header = { .nlmsg_len = NLMSG_LENGTH(sizeof(struct ifaddrmsg) + RTA_LENGTH(size)),
                    .nlmsg_type = RTM_NEWADDR,
                    .nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE },
        .body = { .ifa_family = family,
                  .ifa_prefixlen = (uint8_t)(size * 8),
                  .ifa_flags = IFA_F_NODAD,
                  .ifa_index = LOOPBACK_INDEX },
        .attribute = { .rta_len = RTA_LENGTH(size), .rta_type = IFA_LOCAL },
    };
    memcpy(request.address, bytes, size);
    ASB_AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd >= 0)
        send(fd, &request, request.header.nlmsg_len, 0);
}

static int listen_on(int type, const uint8_t *bytes, size_t size, uint16_t port)
{
    guest_address address;
    const socklen_t length = guest_address_make(bytes, size, port, &address);

    ASB_AUTO_CLOSE int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return asb_errno();
    int r = asb_checked(bind(fd, &address.any, length));
    if (r == -EADDRNOTAVAIL) {
        adopt_address((uint8_t)address.any.sa_family, bytes, size);
        r = asb_checked(bind(fd, &address.any, length));
    }
    if (r < 0)
        return r;
    if (type == SOCK_STREAM && listen(fd, BACKLOG) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

int guest_listeners_open(guest *g, asb_error *err)
{
    static const uint8_t loopback[] = { 127, 0, 0, 1 };

    for (uint32_t i = 0; i < g->setup.port_count; i++) {
        const uint16_t port = (uint16_t)g->setup.ports[i];
        const int fd = listen_on(SOCK_STREAM, loopback, sizeof loopback, port);
        if (fd < 0)
            return asb_fail_errno(err, fd, "cannot listen on port %u inside the sandbox", port);
        g->listeners[g->listener_count++] = (guest_listener){ .fd = fd, .index = i };
    }
    return 0;
}

void guest_listeners_add(guest *g, asb_reader *body)
{
    const uint32_t index = asb_get_u32(body);
    const bool for_queries = asb_get_u32(body);
    const uint16_t port = (uint16_t)asb_get_u32(body);
    const asb_reader address = asb_get_bytes(body);

    if (body->failed || address.left > sizeof(struct in6_addr))
        return;
    if (g->listener_count == ASB_COUNT(g->listeners))
        return;
    /* For a door that is open already, bind() fails. */
    const int fd =
        listen_on(for_queries ? SOCK_DGRAM : SOCK_STREAM, address.at, address.left, port);
    if (fd >= 0)
        g->listeners[g->listener_count++] = (guest_listener){ fd, index, for_queries };
}

bool guest_listeners_have(const guest *g, uint16_t port)
{
    for (size_t i = 0; i < g->listener_count; i++) {
        guest_address own = { 0 };
        socklen_t length = sizeof own;
        if (g->listeners[i].for_queries || getsockname(g->listeners[i].fd, &own.any, &length) < 0)
            continue;
        if (own.any.sa_family == AF_INET && own.v4.sin_port == htons(port) &&
            own.v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK))
            return true;
        if (own.any.sa_family == AF_INET6 && own.v6.sin6_port == htons(port) &&
            IN6_IS_ADDR_LOOPBACK(&own.v6.sin6_addr))
            return true;
    }
    return false;
}
