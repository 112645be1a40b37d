/* Starting a template in the root of a sandbox, and ending it when the caller has gone. */
#include <fcntl.h>
#include <linux/securebits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"
#include "runner/warm/launchers.h"
#include "runner/warm/protocol.h"

enum { STREAM_FD = STDIN_FILENO, LAST_WORDS_MAX = 300 };

typedef struct {
    asb_plan jobs_plan, plan;
    asb_strv argv, env;
    const char *workdir;
    uint64_t stack_bytes;
    int *source_fds; /* for each node: a mount that took the caller's rights to make, or an errno */
    int object_fd;
    int mapped[2], output[2];
} launcher;

static int read_command(launcher *l, asb_buf *message, asb_error *err)
{
    int r = launch_read_plan(STREAM_FD, &l->jobs_plan, err);
    if (r < 0 || (r = launch_read_plan(STREAM_FD, &l->plan, err)) < 0)
        return r;
    r = warm_receive(STREAM_FD, message);
    asb_reader in = { (const uint8_t *)message->data, message->size, r < 0 };
    asb_get_strv(&in, &l->argv);
    asb_get_strv(&in, &l->env);
    l->workdir = asb_get_str(&in);
    l->stack_bytes = asb_get_u64(&in);
    asb_strv_add(&l->env, WARM_PRELOAD_VARIABLE);
    if (in.failed || l->env.failed || l->argv.count == 0)
        return asb_fail(err, -EBADMSG, NULL, "the launcher cannot read its command");
    return 0;
}

static int open_sources(launcher *l, asb_error *err)
{
    const asb_root *root = &l->plan.root;
    if (!(l->source_fds = calloc(root->count + 1, sizeof *l->source_fds)))
        return asb_no_memory(err);
    for (size_t i = 0; i < root->count && l->plan.flags & ASB_PLAN_PRIVILEGED; i++)
        if (root->nodes[i].flags & ASB_NODE_CALLERS)
            l->source_fds[i] = launch_open_source(&l->plan, &root->nodes[i], NULL);
    return 0;
}

static int give_source(void *userdata, uint32_t index, asb_error *err)
{
    const launcher *l = userdata;
    int fd = l->source_fds[index];
    return fd < 0 ? asb_fail_errno(err, fd, "cannot mount '%s'", l->plan.root.nodes[index].source)
                  : fd;
}

/* Every id that the caller has, as itself, so that a job's plan means the same in there. */
static int map_every_id(int process_fd, const char *name)
{
    char path[32], ours[4096];
    snprintf(path, sizeof path, "/proc/self/%s", name);
    int r = asb_read_text(AT_FDCWD, path, ours, sizeof ours);
    ASB_AUTO_BUF asb_buf map = { 0 };
    for (char *at = ours; r > 0 && at[strspn(at, " \n")];) {
        unsigned long first = strtoul(at, &at, 10);
        (void)strtoul(at, &at, 10);
        asb_buf_printf(&map, "%lu %lu %lu\n", first, first, strtoul(at, &at, 10));
    }
    ASB_AUTO_CLOSE int fd = asb_checked(openat(process_fd, name, O_WRONLY | O_CLOEXEC));
    return r < 0 ? r : fd < 0 ? fd : asb_write_all(fd, map.data, map.size);
}

static int map_ids(const asb_plan *plan, pid_t child, int process_fd, asb_error *err)
{
    if (!(plan->flags & ASB_PLAN_PRIVILEGED))
        return launch_map_ids(plan, child, err);
    int r = map_every_id(process_fd, "uid_map");
    if (r == 0)
        r = map_every_id(process_fd, "gid_map");
    return r < 0 ? launch_refuse(err, r, "map the template's users") : 0;
}

/* The capabilities outlast the change of user, to build the root. */
static int take_identity(const asb_plan *plan)
{
    if (!(plan->flags & ASB_PLAN_PRIVILEGED))
        return 0;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0 ||
        syscall(SYS_setgroups, 0, NULL) < 0 ||
        syscall(SYS_setresgid, plan->gid, plan->gid, plan->gid) < 0 ||
        syscall(SYS_setresuid, plan->uid, plan->uid, plan->uid) < 0 ||
        prctl(PR_SET_SECUREBITS, 0, 0, 0, 0) < 0)
        return asb_errno();
    return 0;
}

/* Pipes, as a job has: Python decides at its start how to treat each stream. */
static int arrange_descriptors(const launcher *l)
{
    int input[2];
    int socket_fd = fcntl(STREAM_FD, F_DUPFD_CLOEXEC, 16);
    int object_fd = fcntl(l->object_fd, F_DUPFD_CLOEXEC, 16);
    if (socket_fd < 0 || object_fd < 0 || pipe2(input, O_CLOEXEC) < 0)
        return asb_errno();
    const int fds[] = { input[0], l->output[1], l->output[1], socket_fd, object_fd };
    for (int fd = 0; fd < (int)ASB_COUNT(fds); fd++)
        if (dup2(fds[fd], fd) < 0)
            return asb_errno();
    return 0;
}

static int execute(const launcher *l)
{
    /* The kernel lays out the address space by the stack limit at exec. */
    struct rlimit stack;
    if (l->stack_bytes > 0 && getrlimit(RLIMIT_STACK, &stack) == 0) {
        stack.rlim_cur = ASB_MIN(stack.rlim_max, (rlim_t)l->stack_bytes);
        setrlimit(RLIMIT_STACK, &stack);
    }
    /* posix_spawn() leaves the C library's own signals ignored, which would outlast the exec. */
    for (int number = 32; number < SIGRTMIN; number++)
        syscall(SYS_rt_sigaction, number, (const uint64_t[4]){ 0 }, NULL, sizeof(uint64_t));
    umask(022);
    int r = asb_checked(chdir(l->workdir));
    if (r < 0 || (r = kernel_drop_bounding_set()) < 0 || (r = kernel_keep_capabilities(0)) < 0 ||
        (r = asb_checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))) < 0 ||
        (r = arrange_descriptors(l)) < 0)
        return r;
    environ = l->env.items;
    execvp(l->argv.items[0], l->argv.items);
    return asb_errno();
}

/* The first mount namespace lives on through the caller's descriptor, and we move to another. */
static int leave_root_for_jobs(const launcher *l, asb_error *err)
{
    if (!(l->jobs_plan.flags & ASB_PLAN_SHARED_ROOT))
        return 0;
    static const char own[] = "/proc/self/ns/mnt";
    ASB_AUTO_CLOSE int first_fd = open(own, O_RDONLY | O_CLOEXEC), second_fd = -1;
    if (first_fd < 0 || unshare(CLONE_NEWNS) < 0 ||
        (second_fd = open(own, O_RDONLY | O_CLOEXEC)) < 0 || setns(first_fd, CLONE_NEWNS) < 0)
        return launch_refuse(err, -errno, "create the template's mount namespace");
    int r = launch_share_root(&l->jobs_plan, err);
    if (r == 0 && setns(second_fd, CLONE_NEWNS) < 0)
        r = launch_refuse(err, -errno, "enter the template's mount namespace");
    return r;
}

static int become_template(launcher *l, asb_error *err)
{
    char mapped;
    close(l->mapped[1]);
    int r = asb_read_exact(l->mapped[0], &mapped, 1);
    if (r < 0 || (r = take_identity(&l->plan)) < 0)
        return launch_refuse(err, r, "become the template's user");
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (sethostname(ASB_HOSTNAME, strlen(ASB_HOSTNAME)) < 0)
        return launch_refuse(err, -errno, "name the template");
    if ((r = leave_root_for_jobs(l, err)) < 0 ||
        (r = launch_enter_root(&l->plan, give_source, l, err)) < 0)
        return r;
    return asb_fail_errno(err, execute(l), "cannot run '%s'", l->argv.items[0]);
}

static int start(launcher *l, pid_t *ret_child, int ret_fds[WARM_NS_COUNT], asb_error *err)
{
    if (pipe2(l->mapped, O_CLOEXEC) < 0 || pipe2(l->output, O_CLOEXEC) < 0)
        return asb_fail_errno(err, -errno, "cannot start the template");
    pid_t child = kernel_fork_with(l->plan.namespaces);
    if (child < 0)
        return launch_refuse(err, child, "create the template's namespaces");
    if (child == 0) {
        become_template(l, err);
        dprintf(l->output[1], "%s", err->message);
        _exit(127);
    }
    setpgid(child, child);
    *ret_child = child;
    close(l->output[1]);

    char path[32];
    snprintf(path, sizeof path, "/proc/%d", child);
    ASB_AUTO_CLOSE int process_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if ((ret_fds[WARM_USER_NS] = openat(process_fd, "ns/user", O_RDONLY | O_CLOEXEC)) < 0 ||
        (ret_fds[WARM_MOUNT_NS] = openat(process_fd, "ns/mnt", O_RDONLY | O_CLOEXEC)) < 0)
        return asb_fail_errno(err, -errno, "cannot open the template's namespaces");
    return map_ids(&l->plan, child, process_fd, err);
}

/* Until the template or the caller has gone. Only the end of what the template prints is kept. */
static void keep_watch(const launcher *l, pid_t child, asb_buf *said)
{
    enum { OUTPUT, CHILD, STREAM };
    struct pollfd events[] = { { l->output[0], POLLIN, 0 },
                               { (int)syscall(SYS_pidfd_open, child, 0), POLLIN, 0 },
                               { STREAM_FD, POLLRDHUP, 0 } };
    while (poll(events, ASB_COUNT(events), -1) > 0 && !events[STREAM].revents) {
        char text[4096];
        ssize_t size = events[OUTPUT].revents ? read(l->output[0], text, sizeof text) : 0;
        if (size <= 0 && (events[OUTPUT].revents || events[CHILD].revents))
            return;
        asb_buf_add(said, text, (size_t)size);
        asb_buf_drop(said, said->size - ASB_MIN(said->size, (size_t)LAST_WORDS_MAX));
    }
}

static void end_template(pid_t child)
{
    kill(-child, SIGKILL);
    while (waitpid(-child, NULL, 0) > 0)
        continue;
}

int warm_launch_template(int object_fd)
{
    launcher l = { .object_fd = object_fd };
    asb_error error;
    ASB_AUTO_BUF asb_buf command = { 0 }, said = { 0 }, report = { 0 };
    pid_t child = 0;
    int namespace_fds[WARM_NS_COUNT];
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    int r = read_command(&l, &command, &error);
    if (r == 0 && (r = open_sources(&l, &error)) == 0)
        r = start(&l, &child, namespace_fds, &error);
    asb_send_fds(STREAM_FD, &(char){ WARM_NAMESPACE }, 1, namespace_fds,
                 r == 0 ? WARM_NS_COUNT : 0);
    if (r < 0)
        asb_buf_add_str(&said, error.message);
    else if (asb_write_all(l.mapped[1], "", 1) == 0)
        keep_watch(&l, child, &said);
    if (child > 0)
        end_template(child);

    asb_buf_printf(&report, "%c%s", WARM_ENDED, asb_buf_str(&said));
    warm_send(STREAM_FD, report.data, report.size);
    shutdown(STREAM_FD, SHUT_RDWR);
    free(l.source_fds);
    return r < 0;
}
