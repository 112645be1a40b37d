/* Telling our own user's processes from all others, by the kernel's record of a connection. */
#include "sandbox/named/peer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/io.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

/* The number of PID namespaces in which a process has an id, or 0 once it has gone. */
static unsigned namespace_depth(int pid_fd)
{
    char path[64], text[1024];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", pid_fd);
    if (asb_read_text(AT_FDCWD, path, text, sizeof text) < 0)
        return 0;
    char *at = strstr(text, "\nNSpid:");
    if (!at)
        return 0;
    unsigned depth = 0;
    for (at += strlen("\nNSpid:"); *at == '\t' && strtol(at, &at, 10) > 0;)
        depth++;
    return depth;
}

/* Before Linux 6.5 there is only the pid, which is another's if the peer has exited meanwhile. */
static int open_peer(int socket_fd, pid_t pid)
{
    int pid_fd = -1;
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERPIDFD, &pid_fd, &(socklen_t){ sizeof pid_fd }) ==
        0)
        return pid_fd;
    if (errno != ENOPROTOOPT)
        return asb_errno();
    return asb_checked(syscall(SYS_pidfd_open, pid, 0));
}

bool asb_peer_is_us(int socket_fd)
{
    struct ucred peer;
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) < 0)
        return false;
    if (peer.uid != geteuid())
        return false;
    /* With a pid here, it is in our namespace or below; at our depth, it is in ours. */
    if (peer.pid <= 0)
        return false;
    ASB_AUTO_CLOSE int peer_fd = open_peer(socket_fd, peer.pid);
    ASB_AUTO_CLOSE int own_fd = asb_checked(syscall(SYS_pidfd_open, getpid(), 0));
    const unsigned depth = namespace_depth(own_fd);
    return depth > 0 && namespace_depth(peer_fd) == depth;
}

void asb_peer_set_patience(int socket_fd, int patience_ms)
{
    const struct timeval patience = { patience_ms / 1000, patience_ms % 1000 * 1000L };
    setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(socket_fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}
