/*
 * Between two looks of the watchdog a program can start hundreds of threads, or fill a workspace.
 * So a filter holds each call that starts a thread or may create a file until the guest has
 * counted.
 *
 * A held call fails with EINTR if a signal comes before the guest has taken it up. C libraries
 * block signals while they start a thread, and open() may fail that way anyway. No caller of fork()
 * or pipe() expects it, so those are left to the watchdog.
 *
 * The gate only sharpens the watchdog, which stays on, so a kernel that lacks it is no failure.
 */
#include "core/guest/gate.h"

#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "core/filter/hold.h"

static struct {
    int poll_fd;              /* an epoll set of the socket and every listener */
    int receive_fd, enter_fd; /* a socket pair that carries each command's listener to the guest */
} gate = { -1, -1, -1 };

int guest_gate_fd(void)
{
    return gate.poll_fd;
}

static int watch(int fd)
{
    struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };
    return asb_checked(epoll_ctl(gate.poll_fd, EPOLL_CTL_ADD, fd, &event));
}

int guest_gate_open(void)
{
    int ends[2];
    gate.poll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (gate.poll_fd < 0)
        return asb_errno();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return asb_errno();
    gate.receive_fd = ends[0];
    gate.enter_fd = ends[1];
    return watch(gate.receive_fd);
}

/* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, from Linux 5.19 */
enum { WAIT_KILLABLE_RECV = 1 << 5 };

static int load(const struct sock_fprog *program, unsigned flags)
{
    flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER;
    const int fd = asb_checked(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program));
    if (fd != -EACCES)
        return fd;
    /* Without CAP_SYS_ADMIN, the kernel asks for this. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return asb_errno();
    return asb_checked(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program));
}

void guest_gate_enter(const asb_setup *setup)
{
    if (gate.poll_fd < 0)
        return;
    asb_hold_filter filter;
    asb_filter_hold(setup->flags & ASB_SETUP_WATCH_PIDS, setup->flags & ASB_SETUP_GATE_FILES,
                    &filter);
    const struct sock_fprog program = { filter.count, filter.steps };
    ASB_AUTO_CLOSE int listener_fd = load(&program, WAIT_KILLABLE_RECV);
    if (listener_fd == -EINVAL)
        listener_fd = load(&program, 0);
    if (listener_fd >= 0)
        asb_send_fds(gate.enter_fd, "", 1, &listener_fd, 1);
}

static void take_listener(void)
{
    char byte;
    int fds[ASB_FDS_MAX];
    if (asb_receive_fds(gate.receive_fd, &byte, 1, fds) != 1)
        return;
    if (watch(fds[0]) < 0)
        close(fds[0]);
}

static void answer(guest *g, int listener_fd, int (*admit)(guest *g, guest_gate_call call))
{
    struct seccomp_notif request = { 0 };
    if (syscall(SYS_ioctl, listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return;
    const guest_gate_call call = request.data.nr == SYS_clone ? GUEST_GATE_THREAD : GUEST_GATE_FILE;
    struct seccomp_notif_resp reply = { .id = request.id, .error = admit(g, call) };
    if (reply.error == 0)
        reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    syscall(SYS_ioctl, listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

/* One event a turn, so that a program which asks without end cannot hold up its deadline. */
void guest_gate_serve(guest *g, int (*admit)(guest *g, guest_gate_call call))
{
    struct epoll_event event;
    if (epoll_wait(gate.poll_fd, &event, 1, 0) != 1)
        return;
    if (event.data.fd == gate.receive_fd) {
        take_listener();
    } else if (event.events & EPOLLIN) {
        answer(g, event.data.fd, admit);
    } else { /* the command's last process has gone */
        epoll_ctl(gate.poll_fd, EPOLL_CTL_DEL, event.data.fd, NULL);
        close(event.data.fd);
    }
}
