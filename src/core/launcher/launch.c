/* The keeper: the launcher's first process, which stays outside the sandbox. */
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

/* How long init may outlast the caller, and a cgroup its last process. */
#define LINGER_NS (15 * ASB_SECOND)
enum { CGROUP_BUSY_MS = 2000 };

typedef struct {
    const asb_plan *plan;
    int stream_fd, init_fd, signal_fd;
    pid_t init;
    launch_cgroups cgroups;
    launch_storage storage;
} keeper;

void launch_report(int stream_fd, const asb_error *error)
{
    ASB_AUTO_BUF asb_buf out = { 0 };
    guest_add_fatal(&out, NULL, error);
    asb_write_all(stream_fd, out.data, out.size);
}

static int read_plan(int stream_fd, asb_plan *ret)
{
    uint8_t header[ASB_FRAME_HEADER];
    int r = asb_read_exact(stream_fd, header, sizeof header);
    if (r < 0)
        return r;
    asb_reader in = { header, sizeof header, false };
    const uint32_t size = asb_get_u32(&in);
    const uint32_t channel = asb_get_u32(&in);
    const uint32_t type = asb_get_u32(&in);
    if (size > ASB_FRAME_MAX || channel != 0 || type != ASB_F_PLAN)
        return -EBADMSG;

    ASB_AUTO_FREE uint8_t *body = malloc(size + 1);
    if (!body)
        return -ENOMEM;
    r = asb_read_exact(stream_fd, body, size);
    if (r < 0)
        return r;
    return asb_plan_read(&(asb_reader){ body, size, false }, ret);
}

int launch_read_plan(int stream_fd, asb_plan *ret, asb_error *err)
{
    int r = read_plan(stream_fd, ret);
    if (r < 0)
        return asb_fail_errno(err, r, "the launcher cannot read its plan");
    return 0;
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

/* Number 0 is the whole sandbox, whose cgroups are made first. */
static void send_cgroup(keeper *k, uint32_t id)
{
    launch_reply answer = { 0 };
    guest_cgroup files;
    guest_cgroup_init(&files);
    int r = 0;
    if (id == 0)
        r = launch_cgroups_create(&k->cgroups, &k->plan->cgroups, &answer.error);
    if (r == 0)
        launch_cgroups_open(&k->cgroups, id, &files, &answer.error);
    if (r == 0 && k->plan->flags & ASB_PLAN_SLOT)
        launch_cgroups_open_for_slot(&k->cgroups, &files);
    reply(k, &answer, files.fds, GUEST_CG_COUNT);
}

static void bind_limits(keeper *k, const launch_request *request)
{
    launch_reply answer = { 0 };
    int r = launch_cgroups_bind(&k->cgroups, request->memory_bytes, request->pids);
    if (r < 0)
        (void)asb_fail_errno(&answer.error, r, "cannot set the job's limits");
    reply(k, &answer, NULL, 0);
}

static void send_source(keeper *k, const asb_node *node)
{
    launch_reply answer = { 0 };
    int fd;
    if (node->kind == ASB_NODE_STORAGE)
        fd = launch_storage_create(&k->storage, k->plan, node, &answer.error);
    else
        fd = launch_open_source(k->plan, node, &answer.error);
    reply(k, &answer, &fd, 1);
}

/* Keeps the first descriptor that comes with a request, if any does, and closes the rest. */
static int receive_request(const keeper *k, launch_request *ret, int *ret_fd)
{
    int fds[ASB_FDS_MAX];
    int count = asb_receive_fds(k->init_fd, ret, sizeof *ret, fds);
    if (count < 0)
        return count;
    while (count > 1)
        close(fds[--count]);
    if (count == 1)
        *ret_fd = fds[0];
    return 0;
}

static void hold_folder(keeper *k, uint32_t index, int folder_fd)
{
    launch_storage_hold(&k->storage, &k->plan->root, index, folder_fd);
    reply(k, &(launch_reply){ 0 }, NULL, 0);
}

/* Init is inside, so it names things only by their number in the plan. False once it has gone. */
static bool serve_request(keeper *k)
{
    launch_request request;
    ASB_AUTO_CLOSE int given_fd = -1;
    if (receive_request(k, &request, &given_fd) < 0)
        return false;
    if (request.question == LAUNCH_OPEN_SOURCE && request.number < k->plan->root.count)
        send_source(k, &k->plan->root.nodes[request.number]);
    else if (request.question == LAUNCH_HOLD)
        hold_folder(k, request.number, given_fd);
    else if (request.question == LAUNCH_OPEN_CGROUP && request.number > 0)
        send_cgroup(k, request.number);
    else if (request.question == LAUNCH_RELEASE_CGROUP)
        launch_cgroups_release(&k->cgroups, request.number);
    else if (request.question == LAUNCH_BIND_LIMITS && k->plan->flags & ASB_PLAN_SLOT)
        bind_limits(k, &request);
    return true;
}

/* Takes one signal off the signalfd. A SIGCHLD only wakes the keeper. */
static bool got_sigterm(const keeper *k)
{
    struct signalfd_siginfo got;
    if (read(k->signal_fd, &got, sizeof got) != sizeof got)
        return false;
    return got.ssi_signo == SIGTERM;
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
        const bool lingered = poll(events, ASB_COUNT(events), asb_timeout_ms(kill_ns)) == 0;
        const bool told_to_end = events[SIGNALS].revents && got_sigterm(k);
        if (lingered || told_to_end) {
            /* When PID 1 dies, the kernel kills every process in its PID namespace. */
            kill(k->init, SIGKILL);
            kill_ns = ASB_NEVER;
        }
        if (events[REQUESTS].revents && !serve_request(k))
            events[REQUESTS].fd = -1;
        if (events[STREAM].revents) {
            events[STREAM].fd = -1;
            kill_ns = asb_now_ns() + LINGER_NS;
            launch_cgroups_remove(&k->cgroups); /* usually empty by now: do it while init exits */
        }
    }
}

/* With a negative oom_score_adj, which is inherited, a program could hang at its memory limit. */
static void become_killable(void)
{
    char score[16];
    int length = asb_read_text(AT_FDCWD, "/proc/self/oom_score_adj", score, sizeof score);
    if (length > 0 && *score == '-')
        asb_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0");
}

/* Blocks every signal, so that only SIGKILL can end the keeper before it has cleaned up. */
static int watch_signals(void)
{
    sigset_t all, awaited;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    return asb_checked(signalfd(-1, &awaited, SFD_CLOEXEC));
}

static int start_init(keeper *k, const guest_host *host, asb_error *err)
{
    k->signal_fd = watch_signals();
    if (k->signal_fd < 0)
        return asb_fail_errno(err, k->signal_fd, "cannot watch the sandbox");
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_fail_errno(err, -errno, "cannot start the launcher");
    become_killable();

    /* CLONE_NEWNET is slow, so init sees to it while we map the ids. CLONE_NEWCGROUP is for each
     * command, once it is in its cgroups. */
    const unsigned long namespaces = k->plan->namespaces & ~(CLONE_NEWNET | CLONE_NEWCGROUP);
    k->init = kernel_fork_with(namespaces);
    if (k->init == 0) {
        close(k->signal_fd);
        close(pair[0]);
        launch_init(k->plan, host, pair[1]);
    }
    close(pair[1]);
    k->init_fd = pair[0];
    if (k->init < 0)
        return launch_refuse(err, k->init, "create the sandbox's namespaces");
    return 0;
}

/* rmdir() gives EBUSY for a moment after a cgroup's last process has been reaped. */
static bool remove_cgroups(keeper *k)
{
    for (int waited_ms = 0; waited_ms <= CGROUP_BUSY_MS; waited_ms++) {
        if (launch_cgroups_remove(&k->cgroups))
            return true;
        poll(NULL, 0, 1);
    }
    return false;
}

static int keep_sandbox(const asb_plan *plan, const guest_host *host)
{
    keeper k = { .plan = plan, .stream_fd = host->in_fd };
    k.cgroups.unlimited = plan->flags & ASB_PLAN_LIMITS_LATER;
    launch_reply mapped = { 0 };
    int r = start_init(&k, host, &mapped.error);
    if (r < 0) {
        launch_report(host->out_fd, &mapped.error);
        return EXIT_FAILURE;
    }

    /* From here on, an error goes to init, which reports it and exits. */
    if (plan->namespaces & CLONE_NEWUSER)
        launch_map_ids(plan, k.init, &mapped.error);
    reply(&k, &mapped, NULL, 0);
    send_cgroup(&k, 0);
    keep_watch(&k);
    /* Only now: with init, every process that could write there has gone. */
    const bool storage_gone = launch_storage_remove(&k.storage);
    const bool cgroups_gone = remove_cgroups(&k);
    if (!storage_gone || !cgroups_gone)
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

int launch_run(const guest_host *hooks, asb_plan *ret_plan)
{
    guest_host host = { 0 };
    if (hooks)
        host = *hooks;
    host.in_fd = STDIN_FILENO;
    host.out_fd = STDOUT_FILENO;

    asb_error error;
    int r = launch_read_plan(host.in_fd, ret_plan, &error);
    if (r < 0) {
        launch_report(host.out_fd, &error);
        return EXIT_FAILURE;
    }
    return keep_sandbox(ret_plan, &host);
}

int guest_launch_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    asb_plan plan;
    kernel_close_all_but(-1);
    return launch_run(NULL, &plan);
}
