/* The first process in the new namespaces, up to the moment when it becomes the guest. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"

typedef struct {
    int keeper_fd;
    bool has_cgroup;
    guest_cgroup cgroup; /* the sandbox's, until the guest takes it */
    const guest_host *outer;
} context;

static int await_reply(const context *c, int *fds, size_t count, asb_error *err)
{
    launch_reply answer;
    int received[ASB_FDS_MAX];
    int r = asb_receive_fds(c->keeper_fd, &answer, sizeof answer, received);
    if (r < 0)
        return asb_fail_errno(err, r, "lost the launcher");
    for (size_t i = 0, used = 0; i < count; i++)
        fds[i] = answer.present & 1U << i && used < (size_t)r ? received[used++] : -1;
    return answer.error.code < 0 ? asb_error_copy(err, &answer.error) : 0;
}

static void ask(const context *c, launch_question question, uint32_t number)
{
    const launch_request request = { question, number };
    asb_send_fds(c->keeper_fd, &request, sizeof request, NULL, 0);
}

/* It comes unasked, so it must be out of the way before the answer to any question. */
static int await_cgroup(context *c, asb_error *err)
{
    return ASB_TAKE(c->has_cgroup, true) ? 0 : await_reply(c, c->cgroup.fds, GUEST_CG_COUNT, err);
}

static int open_source(void *userdata, uint32_t index, asb_error *err)
{
    int fd = -1, r = await_cgroup(userdata, err);
    if (r < 0)
        return r;
    ask(userdata, LAUNCH_OPEN_SOURCE, index);
    r = await_reply(userdata, &fd, 1, err);
    return r < 0 ? r : fd;
}

static int open_cgroup(void *userdata, uint32_t id, guest_cgroup *ret, asb_error *err)
{
    context *c = userdata;
    if (id > 0) {
        ask(c, LAUNCH_OPEN_CGROUP, id);
        return await_reply(c, ret->fds, GUEST_CG_COUNT, err);
    }
    int r = await_cgroup(c, err);
    *ret = c->cgroup;
    return r;
}

static void release_cgroup(void *userdata, uint32_t id)
{
    ask(userdata, LAUNCH_RELEASE_CGROUP, id);
}

static int spawn_warm(void *userdata, const guest_child *child, pid_t *ret)
{
    const guest_host *outer = ((context *)userdata)->outer;
    return outer->spawn_warm ? outer->spawn_warm(outer->context, child, ret) : -ENOTSUP;
}

static int make_network(asb_error *err)
{
    if (unshare(CLONE_NEWNET) < 0)
        return launch_refuse(err, -errno, "create a network namespace");
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
    ASB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return launch_refuse(err, -errno, "bring up the loopback interface");
    return 0;
}

/* A helper that makes the network namespace, which takes as long as all the mounts, beside them. */
typedef struct {
    int pid;
    int namespace_fd; /* a placeholder, until the helper puts the namespace there */
} network_maker;

static network_maker start_network(const context *c)
{
    network_maker maker = { -1, -1 };
    if (c->outer->fork_init) /* a copy of a warm interpreter would cost more than it saves */
        return maker;
    maker.namespace_fd = fcntl(c->keeper_fd, F_DUPFD_CLOEXEC, 3);
    if (maker.namespace_fd < 0 || (maker.pid = kernel_fork_with(CLONE_FILES)) != 0)
        return maker;
    int socket_fd = make_network(NULL) < 0 ? -1 : socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int made_fd = socket_fd < 0 ? -1 : ioctl(socket_fd, SIOCGSKNS);
    bool passed = made_fd >= 0 && dup3(made_fd, maker.namespace_fd, O_CLOEXEC) >= 0;
    asb_closep(&socket_fd); /* the descriptors are init's too, so exiting closes none */
    asb_closep(&made_fd);
    _exit(!passed);
}

/* Joins the helper's namespace or, if anything went wrong with that, makes one here. */
static int finish_network(network_maker *maker, asb_error *err)
{
    int status;
    bool joined = maker->pid > 0 && waitpid(maker->pid, &status, 0) == maker->pid && status == 0 &&
                  setns(maker->namespace_fd, CLONE_NEWNET) == 0;
    asb_closep(&maker->namespace_fd);
    return joined ? 0 : make_network(err);
}

/* We never were the namespace's root, so changing ids leaves us our capabilities in it. */
static int take_identity(const asb_plan *plan, asb_error *err)
{
    if (!(plan->namespaces & CLONE_NEWUSER))
        return 0;
    if ((plan->flags & ASB_PLAN_PRIVILEGED && syscall(SYS_setgroups, 0, NULL) < 0) ||
        syscall(SYS_setresgid, plan->gid, plan->gid, plan->gid) < 0 ||
        syscall(SYS_setresuid, plan->uid, plan->uid, plan->uid) < 0)
        return launch_refuse(err, -errno, "become the sandbox's user");
    return 0;
}

/*
 * The guest keeps two capabilities, in the sandbox's namespace only: to give each command a cgroup
 * namespace, and to read the memory use of one that hides it. Holding more than any command does
 * is also, to the kernel, a reason to refuse them tracing and renicing it.
 */
static int shed_capabilities(const asb_plan *plan, asb_error *err)
{
    uint64_t kept = 1U << CAP_SYS_ADMIN | 1U << CAP_SYS_PTRACE;
    if (plan->flags & ASB_PLAN_KEEP_CAPS)
        return 0;
    int r = kernel_drop_bounding_set();
    if (r == 0)
        r = kernel_keep_capabilities(kept);
    return r < 0 ? launch_refuse(err, r, "drop capabilities") : 0;
}

/* Each of these settings belongs to a namespace that we have made, not to the host. */
static void tune_namespaces(const asb_plan *plan, int settings_fd)
{
    /* Watches also count against the namespace's owner, whose programs could be left with none. */
    if (plan->namespaces & CLONE_NEWUSER) {
        asb_write_text(settings_fd, "user/max_inotify_instances", "16");
        asb_write_text(settings_fd, "user/max_inotify_watches", "16384");
    }
    /* As Docker has it: a test server on port 80 harms nobody here. */
    if (plan->namespaces & CLONE_NEWNET)
        asb_write_text(settings_fd, "net/ipv4/ip_unprivileged_port_start", "0");
}

static int build(const asb_plan *plan, context *c, asb_error *err)
{
    bool own_network = plan->namespaces & CLONE_NEWNET;
    network_maker maker = own_network ? start_network(c) : (network_maker){ -1, -1 };
    int r = await_reply(c, NULL, 0, err);
    if (r < 0 || (r = take_identity(plan, err)) < 0)
        return r;
    /* After the change of identity, which clears it. Were the keeper dead, its socket would say. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (plan->namespaces & CLONE_NEWUTS &&
        (sethostname(ASB_HOSTNAME, strlen(ASB_HOSTNAME)) < 0 || setdomainname("(none)", 6) < 0))
        return launch_refuse(err, -errno, "name the sandbox");
    /* Opened now, because the sandbox's own /proc/sys is read-only. */
    ASB_AUTO_CLOSE int settings_fd = open("/proc/sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
    r = launch_enter_root(plan, open_source, c, err);
    if (r == 0 && own_network)
        r = finish_network(&maker, err);
    if (r < 0)
        return r;
    tune_namespaces(plan, settings_fd);
    return shed_capabilities(plan, err);
}

_Noreturn void launch_init(const asb_plan *plan, const guest_host *host, int keeper_fd)
{
    context c = { .keeper_fd = keeper_fd, .outer = host };
    asb_error error;
    if (build(plan, &c, &error) < 0) {
        launch_report(host->out_fd, &error);
        _exit(1);
    }
    guest_serve(&(guest_host){ .in_fd = host->in_fd,
                               .out_fd = host->out_fd,
                               .keep_caps = plan->flags & ASB_PLAN_KEEP_CAPS,
                               .context = &c,
                               .open_cgroup = open_cgroup,
                               .release_cgroup = release_cgroup,
                               .spawn_warm = spawn_warm });
}
