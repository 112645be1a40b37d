/* Whole reads and writes on descriptors and small files. */
#include "base/io.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

/* After a failed transfer: 0 when it is worth trying again. */
static int await_retry(int fd, short events)
{
    if (errno == EAGAIN)
        poll(&(struct pollfd){ .fd = fd, .events = events }, 1, -1);
    else if (errno != EINTR)
        return asb_errno();
    return 0;
}

int asb_write_all(int fd, const void *data, size_t size)
{
    int r = 0;
    for (size_t at = 0; at < size && r == 0;) {
        ssize_t written = write(fd, (const char *)data + at, size - at);
        if (written < 0)
            r = await_retry(fd, POLLOUT);
        else
            at += (size_t)written;
    }
    return r;
}

int asb_read_exact(int fd, void *data, size_t size)
{
    int r = 0;
    for (size_t at = 0; at < size && r == 0;) {
        ssize_t got = read(fd, (char *)data + at, size - at);
        if (got > 0)
            at += (size_t)got;
        else
            r = got == 0 ? -EPIPE : await_retry(fd, POLLIN);
    }
    return r;
}

int asb_read_all(int fd, size_t max_size, asb_buf *out)
{
    for (size_t total = 0; total <= max_size;) {
        size_t step = ASB_MIN(total + 4096, ASB_MIB);
        char *room = asb_buf_reserve(out, step);
        if (!room)
            return -ENOMEM;
        ssize_t got = read(fd, room, step);
        if (got == 0)
            return 0;
        if (got < 0) {
            int r = await_retry(fd, POLLIN);
            if (r < 0)
                return r;
            continue;
        }
        asb_buf_commit(out, (size_t)got);
        total += (size_t)got;
    }
    return -EFBIG;
}

int asb_read_file(int dir_fd, const char *path, size_t max_size, asb_buf *out)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? asb_errno() : asb_read_all(fd, max_size, out);
}

int asb_read_text(int dir_fd, const char *path, char *out, size_t out_size)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    int length = fd < 0 ? asb_errno() : asb_checked(read(fd, out, out_size - 1));
    out[length < 0 ? 0 : length] = '\0';
    return length;
}

int asb_write_text(int dir_fd, const char *path, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (length < 0 || (size_t)length >= sizeof text)
        return -EMSGSIZE;
    ASB_AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 || write(fd, text, (size_t)length) < 0 ? asb_errno() : 0;
}

uint64_t asb_keyed_number(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        const char *rest = asb_skip_prefix(line, key);
        if (rest && (!*key || *rest == ' ' || *rest == '\t'))
            return strtoull(rest, NULL, 10);
    }
    return 0;
}

int asb_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 ? asb_errno() : asb_checked(fcntl(fd, F_SETFL, flags | O_NONBLOCK));
}

int asb_memfd(const char *name, const void *data, size_t size)
{
    const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    ASB_AUTO_CLOSE int fd = memfd_create(name, flags | MFD_EXEC);
    if (fd < 0 && errno == EINVAL) /* before Linux 6.3, which needs no such flag */
        fd = memfd_create(name, flags);
    int r = fd < 0 ? asb_errno() : asb_write_all(fd, data, size);
    if (r == 0)
        r = asb_checked(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK));
    return r < 0 ? r : ASB_TAKE(fd, -1);
}

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(ASB_FDS_MAX * sizeof(int))];
} rights;

int asb_send_fds(int socket_fd, const void *data, size_t size, const int *fds, size_t count)
{
    rights control = { .space = { 0 } };
    struct iovec part = { (void *)data, size };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    if (count > ASB_FDS_MAX)
        return -EMSGSIZE;
    if (count > 0) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    while (sendmsg(socket_fd, &message, MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            return asb_errno();
    return 0;
}

int asb_receive_fds(int socket_fd, void *data, size_t size, int ret_fds[ASB_FDS_MAX])
{
    rights control = { .space = { 0 } };
    struct iovec part = { data, size };
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };
    ssize_t got;
    while ((got = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC)) < 0)
        if (errno != EINTR)
            return asb_errno();
    size_t count = 0;
    if (message.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS)
        count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(ret_fds, CMSG_DATA(&control.header), count * sizeof(int));
    if ((size_t)got == size && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return (int)count;
    while (count > 0)
        close(ret_fds[--count]);
    return got == 0 ? -EPIPE : -EBADMSG;
}
