/* The holder: PID 1 of a slot's outer PID namespace. It starts the template, and watches it. */
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/path.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"
#include "core/launcher/node.h"
#include "core/slot/slot.h"
#include "core/slot/template.h"

enum { LAST_WORDS_MAX = 300, STARTING_LOOK_MS = 10, SERVING_LOOK_MS = 100, UMOUNT_DETACH = 2 };

typedef struct {
    const asb_plan *plan;
    int guest_fd, signal_fd;
    pid_t guest_pid, template_pid;

    /* From the guest */
    int pid_namespace_fd, net_namespace_fd;
    guest_cgroup cgroup;
    asb_setup setup;
    asb_template template;
    int tag_resource;
    uint64_t tag;

    guest_cpus cpus;
    int socket_fd, output_fd, statm_fd; /* the template's */
    asb_buf last_words;
} holder;

static bool is_interpreter(const holder *h)
{
    return h->template.argv.count > 0;
}

static bool is_vouched_for(const holder *h)
{
    return h->template.start_filter.left > 0;
}

static int receive_start(holder *h)
{
    uint32_t size;
    int fds[ASB_FDS_MAX];
    const int count = asb_receive_fds(h->guest_fd, &size, sizeof size, fds);
    if (count < SLOT_START_CGROUPS || count > SLOT_START_CGROUPS + GUEST_CG_FOLDER)
        return -EBADMSG;
    h->pid_namespace_fd = fds[SLOT_START_PID_NS];
    h->net_namespace_fd = fds[SLOT_START_NET_NS];
    guest_cgroup_init(&h->cgroup);
    for (int i = SLOT_START_CGROUPS; i < count; i++)
        h->cgroup.fds[GUEST_CG_JOIN + i - SLOT_START_CGROUPS] = fds[i];

    static asb_buf start; /* the setup and the template point into it */
    char *room = asb_buf_reserve(&start, size);
    if (!room)
        return -ENOMEM;
    int r = asb_read_exact(h->guest_fd, room, size);
    if (r < 0)
        return r;
    asb_reader in = { (const uint8_t *)room, size, false };
    asb_reader setup = asb_get_bytes(&in);
    h->tag_resource = (int)asb_get_u32(&in);
    h->tag = asb_get_u64(&in);
    r = asb_setup_read(&setup, &h->setup);
    if (r < 0)
        return r;
    return asb_template_read(&in, &h->template);
}

/* We share init's other namespaces from birth, and its pivot_root() has changed our root too. */
static int enter_walls(const holder *h)
{
    int r = launch_take_identity(h->plan);
    if (r < 0)
        return r;
    /* setresuid() clears PR_SET_PDEATHSIG. The guest ends anyway when its stream closes. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return asb_errno();
    if (h->plan->namespaces & CLONE_NEWNET && setns(h->net_namespace_fd, CLONE_NEWNET) < 0)
        return asb_errno();
    return asb_checked(chdir("/"));
}

/*
 * An interpreter needs /proc/self as it starts, but is not in the guest's /proc. So until it is
 * ready, the outer namespace's lies on top, with the same masks.
 */
static int lend_proc(const holder *h)
{
    ASB_AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return asb_errno();
    for (size_t i = 0; i < h->plan->root.count; i++) {
        const asb_node *node = &h->plan->root.nodes[i];
        const bool is_cover = node->kind == ASB_NODE_MASK || node->kind == ASB_NODE_READONLY;
        if (node->kind != ASB_NODE_PROC && !(is_cover && asb_path_within(node->target, "/proc")))
            continue;
        int r = node_make(&(node_place){ .root_fd = root_fd }, node, -1);
        if (r < 0)
            return r;
    }
    return 0;
}

/* In the new process. guest_child_confine() closes all but descriptors 0 to 3. */
static _Noreturn void become_template(holder *h, int socket_fd, int input_fd, int output_fd)
{
    uint64_t capabilities = 0;
    if (is_vouched_for(h)) {
        /* Until slot_template_finish(), it has what setns() needs, behind the start filter. */
        const asb_reader *filter = &h->template.start_filter;
        h->setup.filter = (asb_buf){ .data = (char *)filter->at, .size = filter->left };
        capabilities = 1U << CAP_SYS_ADMIN;
        /* Now, because only what is in the bounding set can be made inheritable. */
        if (kernel_pass_on_capabilities(capabilities | 1U << CAP_SETPCAP) < 0)
            _exit(EXIT_FAILURE);
    } else if (setns(h->pid_namespace_fd, CLONE_NEWPID) < 0) {
        _exit(EXIT_FAILURE);
    }
    if (kernel_bound_capabilities(0) < 0)
        _exit(EXIT_FAILURE);
    if (dup2(socket_fd, SLOT_TEMPLATE_FD) < 0)
        _exit(EXIT_FAILURE);

    const guest_child child = {
        .setup = &h->setup,
        .exec = &(asb_exec){ .cwd = "" },
        .stdio_fds = { input_fd, output_fd, output_fd },
        .report_fd = SLOT_TEMPLATE_FD,
        .cgroup = &h->cgroup,
        .cpus = &h->cpus,
        .tag_resource = h->tag_resource,
        .tag = h->tag,
        .keep_caps = capabilities,
    };
    guest_child_confine(&child, false);

    if (!is_interpreter(h)) {
        send(SLOT_TEMPLATE_FD, "", 1, MSG_NOSIGNAL);
        slot_template_serve(slot_template_execute);
    }
    environ = h->template.env.items;
    execvp(h->template.argv.items[0], h->template.argv.items);
    dprintf(STDERR_FILENO, "cannot run '%s': %s", h->template.argv.items[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

/* The packets wait in the socket until the interpreter wants them. */
static int brief_interpreter(const holder *h)
{
    const asb_reader *brief = &h->template.brief;
    if (send(h->socket_fd, brief->at, brief->left, MSG_DONTWAIT) < 0)
        return asb_errno();
    if (!is_vouched_for(h))
        return 0;
    const uint32_t size = (uint32_t)h->setup.filter.size;
    int r = asb_send_fds(h->socket_fd, &size, sizeof size, &h->pid_namespace_fd, 1);
    if (r < 0)
        return r;
    if (send(h->socket_fd, h->setup.filter.data, size, MSG_DONTWAIT) < 0)
        return asb_errno();
    return 0;
}

static int start_template(holder *h)
{
    int sockets[2], output[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int its_socket_fd = sockets[1];
    h->socket_fd = sockets[0];
    if (pipe2(output, O_CLOEXEC) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int its_output_fd = output[1];
    h->output_fd = output[0];
    const asb_reader *object = &h->template.object;
    ASB_AUTO_CLOSE int object_fd = asb_memfd("agent-sandbox-warm", object->at, object->left);
    if (object_fd < 0)
        return object_fd;

    if (is_interpreter(h)) {
        int r = brief_interpreter(h);
        if (r < 0)
            return r;
        r = lend_proc(h);
        if (r < 0)
            return r;
    }
    sched_getaffinity(0, sizeof h->cpus.allowed, &h->cpus.allowed);
    h->template_pid = fork();
    if (h->template_pid < 0)
        return asb_errno();
    if (h->template_pid == 0)
        become_template(h, its_socket_fd, object_fd, its_output_fd);
    return 0;
}

/* With no memory cgroup, start-up code is out of the guest's sight. It can start no thread, and
 * its children are in the guest's namespace, so one figure covers it. */
static int open_statm(holder *h)
{
    char path[32];
    if (!is_interpreter(h) || is_vouched_for(h) || !(h->setup.flags & ASB_SETUP_WATCH_MEMORY))
        return 0;
    snprintf(path, sizeof path, "/proc/%d/statm", h->template_pid);
    h->statm_fd = open(path, O_RDONLY | O_CLOEXEC);
    return h->statm_fd < 0 ? asb_errno() : 0;
}

static void check_memory(const holder *h)
{
    char text[128] = "";
    if (h->statm_fd < 0 || pread(h->statm_fd, text, sizeof text - 1, 0) <= 0)
        return;
    const uint64_t pages = strtoull(strchrnul(text, ' '), NULL, 10);
    if (pages * (uint64_t)sysconf(_SC_PAGESIZE) > h->setup.memory_bytes)
        kill(h->template_pid, SIGKILL);
}

/* Our exit kills both namespaces. A guest that is stopped keeps no deadline, so that ends us too.
 */
static void reap(holder *h)
{
    struct signalfd_siginfo pending;
    if (read(h->signal_fd, &pending, sizeof pending) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == h->guest_pid)
            _exit(EXIT_SUCCESS);
        if (pid == h->template_pid && WIFSTOPPED(status))
            kill(pid, SIGKILL);
    }
}

static void take_output(holder *h)
{
    char text[4096];
    const ssize_t size = read(h->output_fd, text, sizeof text);
    if (size <= 0) {
        asb_closep(&h->output_fd);
        return;
    }
    asb_buf *words = &h->last_words;
    asb_buf_add(words, text, (size_t)size);
    asb_buf_drop(words, words->size - ASB_MIN(words->size, (size_t)LAST_WORDS_MAX));
}

/* Returns when `awaited_fd` is readable and all that was printed has been read: for -1, never. */
static void keep_watch(holder *h, int awaited_fd, int look_ms)
{
    enum { SIGNALS, OUTPUT, AWAITED };
    for (;;) {
        struct pollfd events[] = { { h->signal_fd, POLLIN, 0 },
                                   { h->output_fd, POLLIN, 0 },
                                   { awaited_fd, POLLIN, 0 } };
        poll(events, ASB_COUNT(events), h->statm_fd < 0 ? -1 : look_ms);
        check_memory(h);
        if (events[SIGNALS].revents)
            reap(h);
        if (events[OUTPUT].revents)
            take_output(h);
        else if (events[AWAITED].revents)
            return;
    }
}

/* The guest gets the template's report and last words and, if it is ready, its socket. */
static int hand_over(holder *h)
{
    static char report[SLOT_PACKET_MAX];
    const ssize_t size = recv(h->socket_fd, report, sizeof report, MSG_DONTWAIT);
    if (is_interpreter(h) && syscall(SYS_umount2, "/proc", UMOUNT_DETACH) < 0)
        return asb_errno();
    /* It started on as many CPUs as a job has. The guest chooses each job's. */
    sched_setaffinity(h->template_pid, sizeof h->cpus.allowed, &h->cpus.allowed);

    const uint32_t sizes[] = { size > 0 ? (uint32_t)size : 0, (uint32_t)h->last_words.size };
    int r = asb_send_fds(h->guest_fd, sizes, sizeof sizes, &h->socket_fd, size > 0);
    asb_closep(&h->socket_fd);
    if (r < 0)
        return r;
    r = asb_write_all(h->guest_fd, report, sizes[0]);
    if (r < 0)
        return r;
    return asb_write_all(h->guest_fd, h->last_words.data, sizes[1]);
}

static int provide_template(holder *h)
{
    keep_watch(h, h->guest_fd, -1);
    int r = receive_start(h);
    if (r < 0)
        return r;
    r = enter_walls(h);
    if (r < 0)
        return r;
    r = start_template(h);
    if (r < 0)
        return r;
    r = open_statm(h);
    if (r < 0)
        return r;
    keep_watch(h, h->socket_fd, STARTING_LOOK_MS);
    return hand_over(h);
}

/* All that the guest may ask from now on. The kernel keeps the template within our cpuset. */
static void move_template(holder *h)
{
    cpu_set_t cpus;
    if (recv(h->guest_fd, &cpus, sizeof cpus, MSG_DONTWAIT) != sizeof cpus)
        asb_closep(&h->guest_fd);
    else if (h->template_pid > 0)
        sched_setaffinity(h->template_pid, sizeof cpus, &cpus);
}

static _Noreturn void hold(const asb_plan *plan, pid_t guest_pid, int guest_fd)
{
    static holder h = { .socket_fd = -1, .output_fd = -1, .statm_fd = -1 };
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    h.plan = plan;
    h.guest_pid = guest_pid;
    /* The stream is not ours to keep open. Descriptors up to SLOT_TEMPLATE_FD stay taken, so that
     * none that the template needs is overwritten as it gets those. */
    h.guest_fd = fcntl(guest_fd, F_DUPFD_CLOEXEC, SLOT_TEMPLATE_FD + 1);
    kernel_close_all_but(h.guest_fd);
    for (int fd = 0; fd <= SLOT_TEMPLATE_FD; fd++)
        if (dup2(h.guest_fd, fd) < 0)
            _exit(EXIT_FAILURE);

    /* The keeper has blocked every signal, so one that came before this is still pending. */
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    h.signal_fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (h.signal_fd < 0)
        _exit(EXIT_FAILURE);

    /* A guest that hears nothing from us tells the host. */
    provide_template(&h);
    shutdown(h.guest_fd, SHUT_WR);
    for (;;) {
        keep_watch(&h, h.guest_fd, SERVING_LOOK_MS);
        move_template(&h);
    }
}

int slot_fork_init(const asb_plan *plan)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_errno();
    const pid_t guest_pid = kernel_fork_with(CLONE_NEWPID);
    if (guest_pid < 0)
        return guest_pid;
    if (guest_pid > 0)
        hold(plan, guest_pid, pair[0]);
    close(pair[0]);
    return pair[1];
}
