/* The messages between the parts of a warm start. */
#include "runner/warm/protocol.h"

#include <sys/socket.h>

#include "base/io.h"

int warm_send_all(int socket_fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t sent = send(socket_fd, data, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return asb_errno();
        data += ASB_MAX(sent, 0);
        size -= (size_t)ASB_MAX(sent, 0);
    }
    return 0;
}

void warm_add_message(asb_buf *out, const void *data, size_t size)
{
    uint32_t header = (uint32_t)size;
    asb_buf_add(out, &header, sizeof header);
    asb_buf_add(out, data, size);
}

int warm_send(int socket_fd, const void *data, size_t size)
{
    ASB_AUTO_BUF asb_buf out = { 0 };
    warm_add_message(&out, data, size);
    return out.failed ? -ENOMEM : warm_send_all(socket_fd, out.data, out.size);
}

int warm_receive(int socket_fd, asb_buf *message)
{
    uint32_t size;
    int r = asb_read_exact(socket_fd, &size, sizeof size);
    if (r < 0 || size > ASB_FRAME_MAX)
        return r < 0 ? r : -EMSGSIZE;
    asb_buf_truncate(message, 0);
    char *room = asb_buf_reserve(message, size);
    r = room ? asb_read_exact(socket_fd, room, size) : -ENOMEM;
    if (r == 0)
        asb_buf_commit(message, size);
    return r;
}
