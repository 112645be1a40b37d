/* The launcher's first process, which stays outside the sandbox. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "core/guest/kernel.h"
#include "core/guest/modes.h"
#include "core/launcher/launch.h"

typedef struct {
    const asb_plan *plan;
    int stream_fd, init_fd, signal_fd;
    pid_t init;
    launch_cgroups cgroups;
} keeper;

void launch_report(int stream_fd, const asb_error *error)
{
    ASB_AUTO_BUF asb_buf out = { 0 };
    guest_add_fatal(&out, NULL, error);
    asb_write_all(stream_fd, out.data, out.size);
}

int launch_read_plan(int stream_fd, asb_plan *ret, asb_error *err)
{
    uint8_t header[ASB_FRAME_HEADER];
    int r = asb_read_exact(stream_fd, header, sizeof header);
    asb_reader in = { header, r < 0 ? 0 : sizeof header, false };
    uint32_t size = asb_get_u32(&in), channel = asb_get_u32(&in), type = asb_get_u32(&in);
    if (r == 0 && (size > ASB_FRAME_MAX || channel != 0 || type != ASB_F_PLAN))
        r = -EBADMSG;
    ASB_AUTO_FREE uint8_t *body = r < 0 ? NULL : malloc(size + 1);
    if (r == 0)
        r = body ? asb_read_exact(stream_fd, body, size) : -ENOMEM;
    if (r == 0)
        r = asb_plan_read(&(asb_reader){ body, size, false }, ret);
    return r < 0 ? asb_fail_errno(err, r, "the launcher cannot read its plan") : 0;
}

/* Sends the descriptors that are not negative, and closes them. */
static void reply(const keeper *k, launch_reply *answer, int *fds, size_t count)
{
    int sent[ASB_FDS_MAX];
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (fds[i] >= 0) {
            answer->present |= 1U << i;
            sent[used++] = fds[i];
        }
    }
    asb_send_fds(k->init_fd, answer, sizeof *answer, sent, used);
    while (used > 0)
        close(sent[--used]);
}

static void send_cgroup(keeper *k, uint32_t id)
{
    launch_reply answer = { 0 };
    guest_cgroup files;
    guest_cgroup_init(&files);
    if (id > 0 || launch_cgroups_create(&k->cgroups, &k->plan->cgroups, &answer.error) == 0)
        launch_cgroups_open(&k->cgroups, id, &files, &answer.error);
    reply(k, &answer, files.fds, GUEST_CG_COUNT);
}

/* Init is inside, so it names things only by their number in the plan. False once it has gone. */
static bool serve_request(keeper *k)
{
    launch_request request;
    if (read(k->init_fd, &request, sizeof request) != sizeof request)
        return false;
    if (request.question == LAUNCH_OPEN_SOURCE && request.number < k->plan->root.count) {
        launch_reply answer = { 0 };
        int fd = launch_open_source(k->plan, &k->plan->root.nodes[request.number], &answer.error);
        reply(k, &answer, &fd, 1);
    } else if (request.question == LAUNCH_OPEN_CGROUP && request.number > 0) {
        send_cgroup(k, request.number);
    } else if (request.question == LAUNCH_RELEASE_CGROUP) {
        launch_cgroups_release(&k->cgroups, request.number);
    }
    return true;
}

/* Until init has ended. It is killed on SIGTERM, or if it lingers after the caller has gone. */
static void keep_watch(keeper *k)
{
    enum { SIGNALS, REQUESTS, STREAM };
    struct pollfd events[] = { { k->signal_fd, POLLIN, 0 },
                               { k->init_fd, POLLIN, 0 },
                               { k->stream_fd, POLLRDHUP, 0 } };
    uint64_t kill_ns = ASB_NEVER;
    while (waitpid(k->init, NULL, WNOHANG) == 0) {
        int ready = poll(events, ASB_COUNT(events), asb_timeout_ms(kill_ns));
        struct signalfd_siginfo got = { .ssi_signo = SIGCHLD };
        if (ready == 0 || (events[SIGNALS].revents && read(k->signal_fd, &got, sizeof got) > 0 &&
                           got.ssi_signo != SIGCHLD)) {
            kill(k->init, SIGKILL);
            kill_ns = ASB_NEVER;
        }
        if (events[REQUESTS].revents && !serve_request(k))
            events[REQUESTS].fd = -1;
        if (events[STREAM].revents) {
            events[STREAM].fd = -1;
            kill_ns = asb_now_ns() + 15 * ASB_SECOND;
            launch_cgroups_remove(&k->cgroups); /* usually empty by now: do it while init exits */
        }
    }
}

/* A process that the kernel may never kill for memory would hang at its limit instead. */
static void become_killable(void)
{
    char score[16];
    if (asb_read_text(AT_FDCWD, "/proc/self/oom_score_adj", score, sizeof score) > 0 &&
        *score == '-')
        asb_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0");
}

static int start_init(keeper *k, const guest_host *host, asb_error *err)
{
    sigset_t all, awaited;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_fail_errno(err, -errno, "cannot start the launcher");
    become_killable();
    /* The network namespace is the slow one, so init makes it while we do the rest. */
    unsigned long namespaces = k->plan->namespaces & ~(CLONE_NEWNET | CLONE_NEWCGROUP);
    k->init = host->fork_init ? host->fork_init(host->context, k->plan, namespaces)
                              : kernel_fork_with(namespaces);
    if (k->init == 0) {
        close(pair[0]);
        launch_init(k->plan, host, pair[1]);
    }
    close(pair[1]);
    k->init_fd = pair[0];
    if (k->init < 0)
        return launch_refuse(err, k->init, "create the sandbox's namespaces");
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    k->signal_fd = signalfd(-1, &awaited, SFD_CLOEXEC);
    if (k->signal_fd >= 0)
        return 0;
    kill(k->init, SIGKILL);
    return asb_fail_errno(err, -errno, "cannot watch the sandbox");
}

int launch_sandbox(const asb_plan *plan, const guest_host *host)
{
    keeper k = { .plan = plan, .stream_fd = host->in_fd };
    launch_reply mapped = { 0 };
    if (start_init(&k, host, &mapped.error) < 0) {
        launch_report(host->out_fd, &mapped.error);
        return 1;
    }
    if (plan->namespaces & CLONE_NEWUSER && !host->fork_init)
        launch_map_ids(plan, k.init, &mapped.error);
    reply(&k, &mapped, NULL, 0);
    send_cgroup(&k, 0);
    keep_watch(&k);
    /* A cgroup stays busy for a moment after its last process has been reaped. */
    for (int tries = 0; !launch_cgroups_remove(&k.cgroups); tries++) {
        if (tries == 2000)
            return 1;
        poll(NULL, 0, 1);
    }
    return 0;
}

int guest_launch_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    asb_plan plan;
    asb_error error;
    kernel_close_all_but(-1);
    if (launch_read_plan(STDIN_FILENO, &plan, &error) < 0) {
        launch_report(STDOUT_FILENO, &error);
        return 1;
    }
    return launch_sandbox(&plan, &(guest_host){ .in_fd = STDIN_FILENO, .out_fd = STDOUT_FILENO });
}
