/* The guest's dealings with the template, and with the fork that waits to be the next job. */
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "core/guest/cpus.h"
#include "core/slot/slot.h"
#include "core/slot/template.h"

/* A template or a fork that takes longer than this has been stopped. */
enum { PATIENCE_MS = 3000 };

/* Whether `pid` is a child of ours that has neither ended nor been stopped. */
static bool is_waiting(pid_t pid)
{
    siginfo_t news = { 0 };
    if (pid <= 1)
        return false;
    if (waitid(P_PID, (id_t)pid, &news, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) < 0)
        return false;
    return news.si_pid == 0;
}

static bool is_powerless(pid_t pid)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, pid };
    struct __user_cap_data_struct sets[2] = { { 0 } };
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    return sets[0].permitted == 0 && sets[1].permitted == 0;
}

int slot_fork_request(slot *s)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return asb_errno();
    s->order_fd = ends[0];
    ASB_AUTO_CLOSE int its_fd = ends[1];
    if (asb_send_fds(s->template_fd, "", 1, &its_fd, 1) < 0)
        return ASB_SLOT_NO_TEMPLATE;
    return 0;
}

int slot_fork_await(slot *s)
{
    if (poll(&(struct pollfd){ s->template_fd, POLLIN, 0 }, 1, PATIENCE_MS) <= 0)
        return ASB_SLOT_NO_TEMPLATE;
    int pid;
    if (recv(s->template_fd, &pid, sizeof pid, MSG_DONTWAIT) != sizeof pid)
        return ASB_SLOT_NO_TEMPLATE;
    if (!is_waiting(pid) || !is_powerless(pid))
        return ASB_SLOT_NO_TEMPLATE;
    s->fork_pid = pid;
    return 0;
}

bool slot_fork_is_ready(const slot *s)
{
    return s->order_fd >= 0 && is_waiting(s->fork_pid);
}

void slot_fork_discard(slot *s)
{
    asb_closep(&s->order_fd);
    const pid_t pid = ASB_TAKE(s->fork_pid, 0);
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
}

/* From outside, so that none of this rests on the fork. As ever, a limit is only lowered. */
static int lower_limits(const asb_setup *setup, pid_t pid)
{
    const struct {
        int resource;
        uint64_t value;
    } limits[] = {
        { RLIMIT_NOFILE, setup->nofile },
        { RLIMIT_FSIZE, setup->fsize_bytes },
        { RLIMIT_NPROC, setup->nproc },
    };
    for (size_t i = 0; i < ASB_COUNT(limits); i++) {
        const struct rlimit limit = { limits[i].value, limits[i].value };
        struct rlimit inherited;
        if (limits[i].value == 0)
            continue;
        if (prlimit(pid, limits[i].resource, NULL, &inherited) < 0)
            return asb_errno();
        if (inherited.rlim_max <= limit.rlim_max)
            continue;
        if (prlimit(pid, limits[i].resource, &limit, NULL) < 0)
            return asb_errno();
    }
    return 0;
}

static int send_rest(int order_fd, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t sent = send(order_fd, data + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN)
            return ASB_SLOT_NO_TEMPLATE;
        else if (poll(&(struct pollfd){ order_fd, POLLOUT, 0 }, 1, PATIENCE_MS) <= 0)
            return ASB_SLOT_NO_TEMPLATE;
    }
    return 0;
}

static int send_order(int order_fd, const guest_child *child)
{
    asb_exec exec = *child->exec;
    exec.env = (asb_strv){ .items = child->env };
    while (child->env && child->env[exec.env.count])
        exec.env.count++;

    uint32_t size = 0;
    ASB_AUTO_BUF asb_buf order = { 0 };
    asb_buf_add(&order, &size, sizeof size);
    asb_put_str(&order, child->setup->workdir);
    asb_exec_write(&order, &exec);
    if (order.failed)
        return -ENOMEM;
    size = (uint32_t)(order.size - sizeof size);
    memcpy(order.data, &size, sizeof size);

    /* An empty socket takes this much at once, so most orders wake the fork only once. */
    const size_t first = ASB_MIN(order.size, (size_t)4096);
    const int fds[SLOT_ORDER_FDS] = { child->stdio_fds[0], child->stdio_fds[1], child->stdio_fds[2],
                                      child->report_fd };
    if (asb_send_fds(order_fd, order.data, first, fds, SLOT_ORDER_FDS) < 0)
        return ASB_SLOT_NO_TEMPLATE;
    return send_rest(order_fd, order.data + first, order.size - first);
}

/* Each fork is used once, so a second EXEC with no RESET before it finds none. */
int slot_fork_start(guest *g, slot *s, const guest_child *child)
{
    if (!slot_fork_is_ready(s))
        return ASB_SLOT_NO_TEMPLATE;
    ASB_AUTO_CLOSE int order_fd = ASB_TAKE(s->order_fd, -1);
    int r = lower_limits(&g->setup, s->fork_pid);
    if (r < 0)
        return r;
    r = guest_cpus_pin_process(&g->cpus, g->setup.cpus, s->fork_pid);
    if (r < 0)
        return r;

    /* Last: the job starts as soon as it has the whole order. With half of one, it exits. */
    r = send_order(order_fd, child);
    if (r < 0)
        return r;
    return ASB_TAKE(s->fork_pid, 0);
}
