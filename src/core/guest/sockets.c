/* Asking the kernel what waits unread in Unix sockets: see sock_diag(7). */
#include "core/guest/sockets.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum { USUAL_BUFFER = 208 << 10 };

uint64_t guest_socket_capacity(void)
{
    int bytes = USUAL_BUFFER;
    ASB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, &(socklen_t){ sizeof bytes });
    return (uint64_t)bytes;
}

int guest_sockets_connect(void)
{
    ASB_AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return asb_errno();
    const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
    if (connect(fd, (const struct sockaddr *)&kernel, sizeof kernel) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

static uint64_t held_by(const struct unix_diag_msg *socket, size_t size, uint64_t capacity)
{
    uint32_t peer = 0, waiting = 0, sent = 0;
    int left = (int)(size - NLMSG_ALIGN(sizeof *socket));
    for (const struct rtattr *at = (const void *)(socket + 1); RTA_OK(at, left);
         at = RTA_NEXT(at, left)) {
        const uint32_t *values = RTA_DATA(at);
        if (at->rta_type == UNIX_DIAG_PEER)
            peer = values[0];
        else if (at->rta_type == UNIX_DIAG_RQLEN)
            waiting = values[0]; /* bytes, or for a listener connections */
        else if (at->rta_type == UNIX_DIAG_MEMINFO)
            sent = values[SK_MEMINFO_WMEM_ALLOC];
    }
    if (peer != 0 || waiting == 0)
        return sent;
    if (socket->udiag_state == TCP_LISTEN) /* Unix sockets borrow TCP's states */
        return sent + capacity * waiting;
    return sent + capacity;
}

int guest_sockets_measure(int diag_fd, guest_inodes *wanted, uint64_t capacity, uint64_t *ret_bytes)
{
    const struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        { sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP },
        { .sdiag_family = AF_UNIX,
          .udiag_states = UINT32_MAX,
          .udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN | UDIAG_SHOW_MEMINFO },
    };
    static uint32_t reply[8192];
    /* What is left of an answer that an earlier call gave up on. */
    while (recv(diag_fd, reply, sizeof reply, MSG_DONTWAIT) > 0)
        continue;
    if (send(diag_fd, &request, sizeof request, 0) < 0)
        return asb_errno();
    for (uint64_t bytes = 0;;) {
        /* The kernel writes each part while we ask for it, so there is nothing to wait for. */
        ssize_t size = recv(diag_fd, reply, sizeof reply, MSG_DONTWAIT);
        if (size <= 0)
            return -EIO;
        for (const struct nlmsghdr *at = (const void *)reply; NLMSG_OK(at, size);
             at = NLMSG_NEXT(at, size)) {
            if (at->nlmsg_type == NLMSG_DONE && *(const int *)NLMSG_DATA(at) == 0) {
                *ret_bytes = bytes;
                return 0;
            }
            const struct unix_diag_msg *socket = NLMSG_DATA(at);
            if (at->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return -ENOTSUP;
            if (guest_inodes_has(wanted, socket->udiag_ino))
                bytes += held_by(socket, NLMSG_PAYLOAD(at, 0), capacity);
        }
    }
}
