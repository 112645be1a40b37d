/*
 * A program can start hundreds of threads between two looks of the watchdog, so a filter holds each
 * such clone() until the guest has counted. Forks are left to the watchdog: they are slower, and a
 * held call can fail with EINTR, which no caller of fork() expects. C libraries block signals while
 * they start a thread.
 *
 * The gate only sharpens the watchdog, which stays on, so a kernel that lacks it is no failure.
 */
#include "guest/taskgate.h"

#include <linux/filter.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "guest/meter.h"

static struct {
    int poll_fd;              /* an epoll set of the socket and every listener */
    int receive_fd, enter_fd; /* a socket pair that carries each command's listener to the guest */
} gate = { -1, -1, -1 };

int guest_taskgate_fd(void)
{
    return gate.poll_fd;
}

static int watch(int fd)
{
    struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };
    return asb_checked(epoll_ctl(gate.poll_fd, EPOLL_CTL_ADD, fd, &event));
}

int guest_taskgate_open(void)
{
    int ends[2];
    gate.poll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (gate.poll_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return asb_errno();
    gate.receive_fd = ends[0];
    gate.enter_fd = ends[1];
    return watch(gate.receive_fd);
}

void guest_taskgate_enter(void)
{
    /* The allow-list refuses clone3 and foreign ABIs. Both of our architectures are little-endian.
     */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = { ASB_COUNT(steps), steps };
    if (gate.poll_fd < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return;
    ASB_AUTO_CLOSE int listener_fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                                  SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (listener_fd >= 0)
        asb_send_fds(gate.enter_fd, "", 1, &listener_fd, 1);
}

static void take_listener(void)
{
    char byte;
    int fds[ASB_FDS_MAX];
    if (asb_receive_fds(gate.receive_fd, &byte, 1, fds) == 1 && watch(fds[0]) < 0)
        close(fds[0]);
}

static bool refuses(const guest *g, int listener_fd)
{
    struct seccomp_notif request = { 0 };
    if (syscall(SYS_ioctl, listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return false;
    const bool full = guest_meter_processes(g, NULL).tasks >= g->setup.pids;
    struct seccomp_notif_resp answer = { .id = request.id,
                                         .error = full ? -EAGAIN : 0,
                                         .flags = full ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE };
    syscall(SYS_ioctl, listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    return full;
}

/* One event a turn, so that a program which asks without end cannot hold up its deadline. */
bool guest_taskgate_serve(const guest *g)
{
    struct epoll_event event;
    if (epoll_wait(gate.poll_fd, &event, 1, 0) != 1)
        return false;
    if (event.data.fd == gate.receive_fd) {
        take_listener();
    } else if (event.events & EPOLLIN) {
        return refuses(g, event.data.fd);
    } else { /* the command's last process has gone */
        epoll_ctl(gate.poll_fd, EPOLL_CTL_DEL, event.data.fd, NULL);
        close(event.data.fd);
    }
    return false;
}
