/* What the launcher and the guest do differently for a warm job. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "core/guest/child.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"
#include "runner/warm/launchers.h"
#include "runner/warm/protocol.h"

typedef struct {
    const asb_plan *plan;
    int template_fd, namespace_fds[WARM_NS_COUNT];
    uint32_t template_uid;
} warm_job;

/*
 * Whoever owns a user namespace may enter it, and its owner is its maker's effective user. So it
 * is made as the template's user, and the template needs no capability at all.
 */
static int fork_inside(const warm_job *job, unsigned long namespaces, volatile int *ret_pid)
{
    uid_t own = geteuid();
    const bool shared = job->plan->flags & ASB_PLAN_SHARED_ROOT;
    if (setns(job->namespace_fds[WARM_USER_NS], CLONE_NEWUSER) < 0 ||
        (shared && setns(job->namespace_fds[WARM_MOUNT_NS], CLONE_NEWNS) < 0) ||
        syscall(SYS_setresuid, -1, job->template_uid, -1) < 0)
        return asb_errno();
    int pid = kernel_fork_with(namespaces | CLONE_PARENT);
    if (pid <= 0)
        return pid;
    *ret_pid = pid;
    int r = asb_checked(syscall(SYS_setresuid, -1, own, -1));
    if (r == 0)
        r = launch_map_ids(job->plan, pid, NULL);
    return r < 0 ? r : pid;
}

static void close_namespaces(warm_job *job)
{
    for (size_t i = 0; i < WARM_NS_COUNT; i++)
        asb_closep(&job->namespace_fds[i]);
}

/* A go-between does it, since the keeper must keep the caller's rights for cgroups and mounts. */
static int fork_init(void *context, const asb_plan *plan, unsigned long namespaces)
{
    (void)plan;
    warm_job *job = context;
    volatile int init = 0, outcome = -ECHILD;
    /* NOLINTBEGIN(*vfork,*Vfork): the go-between makes only system calls, and never returns. */
    pid_t go_between = vfork();
    if (go_between == 0) {
        outcome = fork_inside(job, namespaces, &init);
        if (outcome != 0)
            _exit(0);
        /* This is init, with a copy of the memory. */
        close_namespaces(job);
        return 0;
    }
    /* NOLINTEND(*vfork,*Vfork) */
    if (go_between < 0)
        return asb_errno();
    waitpid(go_between, NULL, 0);
    close_namespaces(job);
    asb_closep(&job->template_fd);
    if (outcome < 0 && init > 0) {
        kill(init, SIGKILL);
        waitpid(init, NULL, 0);
    }
    return outcome;
}

static int open_namespace(const char *path)
{
    return asb_checked(open(path, O_RDONLY | O_CLOEXEC));
}

/* Returns the fork's pid. By then the template's go-betweens have gone, and it is our child. */
static int request_fork(int template_fd, int order_fd, int cgroup_fd)
{
    ASB_AUTO_CLOSE int user_fd = open_namespace("/proc/self/ns/user");
    ASB_AUTO_CLOSE int pid_fd = open_namespace("/proc/self/ns/pid");
    int reply[2], pid;
    if (user_fd < 0 || pid_fd < 0 || pipe2(reply, O_CLOEXEC) < 0)
        return asb_errno();
    const int fds[WARM_REQUEST_COUNT] = { user_fd, pid_fd, reply[1], order_fd, cgroup_fd };
    int r = asb_send_fds(template_fd, "", 1, fds, ASB_COUNT(fds) - (cgroup_fd < 0));
    close(reply[1]);
    if (r == 0)
        r = asb_read_exact(reply[0], &pid, sizeof pid);
    close(reply[0]);
    return r < 0 ? r : pid;
}

/*
 * Being born in a v2 cgroup spares the wait for a grace period that moving into one takes. But a
 * go-between is then in it too, which needs room: to kill it for memory would kill the template.
 */
static int birth_cgroup(const guest_child *child)
{
    const asb_setup *setup = child->setup;
    bool cramped =
        setup->pids == 1 || (setup->memory_bytes > 0 && setup->memory_bytes < 64 * ASB_MIB);
    return cramped ? -1 : child->cgroup->fds[GUEST_CG_FOLDER];
}

typedef struct {
    warm_order order;
    int fds[WARM_ORDER_COUNT];
    size_t count;
} parcel;

static void pack(parcel *p, size_t index, int fd)
{
    if (fd < 0)
        return;
    p->order.present |= 1U << index;
    p->fds[p->count++] = fd;
}

static int pack_namespaces(parcel *p, uint32_t namespaces)
{
    static const struct {
        uint32_t flag;
        const char *path;
    } kinds[WARM_ORDER_COUNT - WARM_ORDER_NAMESPACES] = {
        { CLONE_NEWNS, "/proc/self/ns/mnt" },
        { CLONE_NEWNET, "/proc/self/ns/net" },
        { CLONE_NEWIPC, "/proc/self/ns/ipc" },
        { CLONE_NEWUTS, "/proc/self/ns/uts" },
    };
    for (size_t i = 0; i < ASB_COUNT(kinds); i++) {
        if (!(namespaces & kinds[i].flag))
            continue;
        int fd = open_namespace(kinds[i].path);
        if (fd < 0)
            return fd;
        pack(p, WARM_ORDER_NAMESPACES + i, fd);
    }
    return 0;
}

static int send_order(const asb_plan *plan, const guest_child *child, int order_fd)
{
    parcel p = { .order = { .uid = plan->uid,
                            .gid = plan->gid,
                            .tag_resource = child->tag_resource,
                            .tag = child->tag,
                            .allowed_cpus = child->cpus->allowed } };
    for (size_t i = 0; i < 3; i++)
        pack(&p, WARM_ORDER_STDIO + i, child->stdio_fds[i]);
    pack(&p, WARM_ORDER_REPORT, child->report_fd);
    for (size_t i = 0; i < GUEST_CG_FOLDER - GUEST_CG_JOIN; i++)
        pack(&p, WARM_ORDER_CGROUPS + i, child->cgroup->fds[GUEST_CG_JOIN + i]);
    size_t borrowed = p.count;
    int r = pack_namespaces(&p, plan->namespaces);
    if (r == 0)
        r = asb_send_fds(order_fd, &p.order, sizeof p.order, p.fds, p.count);
    while (p.count > borrowed)
        close(p.fds[--p.count]);

    asb_setup setup = *child->setup;
    for (setup.env = (asb_strv){ .items = child->env }; child->env && child->env[setup.env.count];)
        setup.env.count++;
    memset(setup.key, 0, sizeof setup.key); /* the job can read whatever the fork was sent */
    ASB_AUTO_BUF asb_buf message = { 0 };
    asb_setup_write(&message, &setup);
    return r < 0 ? r : message.failed ? -ENOMEM : warm_send(order_fd, message.data, message.size);
}

/*
 * Only for a sandbox's first command: a go-between that shares the template's memory is in the
 * sandbox for a moment, so nothing untrusted may be. The way to the template closes behind it.
 */
static int spawn_warm(void *context, const guest_child *child, pid_t *ret)
{
    warm_job *job = context;
    ASB_AUTO_CLOSE int template_fd = ASB_TAKE(job->template_fd, -1);
    if (template_fd < 0 || !(child->setup->flags & ASB_SETUP_ONE_SHOT))
        return -ENOTSUP;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return asb_errno();
    int pid = request_fork(template_fd, ends[1], birth_cgroup(child));
    close(ends[1]);
    asb_closep(&template_fd);
    /* A fork that gets no order, or half of one, exits. */
    int r = pid < 0 ? pid : send_order(job->plan, child, ends[0]);
    close(ends[0]);
    if (r == 0)
        *ret = pid;
    return r;
}

int warm_launch_job(int template_fd, const int *namespace_fds)
{
    asb_plan plan;
    warm_job job = { &plan, template_fd };
    memcpy(job.namespace_fds, namespace_fds, sizeof job.namespace_fds);
    if (asb_read_exact(STDIN_FILENO, &job.template_uid, sizeof job.template_uid) < 0)
        return 1;
    const guest_host hooks = { .context = &job, .fork_init = fork_init, .spawn_warm = spawn_warm };
    return launch_run(&hooks, &plan);
}
