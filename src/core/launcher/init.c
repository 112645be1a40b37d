/* The first process in the new namespaces, up to the moment when it becomes the guest. */
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "core/guest/kernel.h"
#include "core/launcher/launch.h"

typedef struct {
    int keeper_fd;
    bool has_cgroup;
    unsigned unanswered; /* LAUNCH_HOLD requests */
    int storage_fd;
    guest_cgroup cgroup; /* the sandbox's, until the guest takes it */
    const guest_host *outer;
} context;

static int await_reply(const context *c, int *fds, size_t count, asb_error *err)
{
    launch_reply answer;
    int received[ASB_FDS_MAX];
    const int received_count = asb_receive_fds(c->keeper_fd, &answer, sizeof answer, received);
    if (received_count < 0)
        return asb_fail_errno(err, received_count, "lost the launcher");
    int used = 0;
    for (size_t i = 0; i < count; i++) {
        fds[i] = -1;
        if (answer.present & 1U << i && used < received_count)
            fds[i] = received[used++];
    }
    if (answer.error.code < 0)
        return asb_error_copy(err, &answer.error);
    return 0;
}

static void ask(const context *c, launch_question question, uint32_t number)
{
    const launch_request request = { question, number };
    asb_send_fds(c->keeper_fd, &request, sizeof request, NULL, 0);
}

/*
 * Takes the replies that were not waited for, which come before the answer to any later question:
 * the sandbox's cgroups, then one for each folder to hold. The guest does so before it says READY.
 */
static int catch_up(context *c, asb_error *err)
{
    if (!c->has_cgroup) {
        c->has_cgroup = true;
        int r = await_reply(c, c->cgroup.fds, GUEST_CG_COUNT, err);
        if (r < 0)
            return r;
    }
    for (; c->unanswered > 0; c->unanswered--) {
        int r = await_reply(c, NULL, 0, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int open_source(void *userdata, uint32_t index, asb_error *err)
{
    context *c = userdata;
    int r = catch_up(c, err);
    if (r < 0)
        return r;
    ask(c, LAUNCH_OPEN_SOURCE, index);
    int fd = -1;
    r = await_reply(c, &fd, 1, err);
    if (r < 0)
        return r;
    if (fd < 0)
        return LAUNCH_NOT_MOUNTED;
    return fd;
}

static void hold(void *userdata, uint32_t index, int folder_fd)
{
    context *c = userdata;
    const launch_request request = { LAUNCH_HOLD, index };
    const size_t count = folder_fd >= 0;
    if (asb_send_fds(c->keeper_fd, &request, sizeof request, &folder_fd, count) == 0)
        c->unanswered++;
}

static int open_cgroup(void *userdata, uint32_t id, guest_cgroup *ret, asb_error *err)
{
    context *c = userdata;
    if (id > 0) {
        ask(c, LAUNCH_OPEN_CGROUP, id);
        return await_reply(c, ret->fds, GUEST_CG_COUNT, err);
    }
    int r = catch_up(c, err);
    *ret = c->cgroup;
    return r;
}

static void release_cgroup(void *userdata, uint32_t id)
{
    ask(userdata, LAUNCH_RELEASE_CGROUP, id);
}

static int bind_limits(void *userdata, uint64_t memory_bytes, uint64_t pids)
{
    const context *c = userdata;
    const launch_request request = { LAUNCH_BIND_LIMITS, 0, memory_bytes, pids };
    asb_error error;
    asb_send_fds(c->keeper_fd, &request, sizeof request, NULL, 0);
    return await_reply(c, NULL, 0, &error);
}

static int spawn_by_host(void *userdata, const guest_child *child, pid_t *ret)
{
    const guest_host *outer = ((context *)userdata)->outer;
    if (!outer->spawn_by_host)
        return -ENOTSUP;
    return outer->spawn_by_host(outer->context, child, ret);
}

/*
 * The kernel takes capabilities away only on a change from uid 0 of the user namespace. Init never
 * was that, so it keeps them. Groups come first and the uid last, as for any drop of privilege.
 */
int launch_take_identity(const asb_plan *plan)
{
    if (!(plan->namespaces & CLONE_NEWUSER))
        return 0;
    if (plan->flags & ASB_PLAN_PRIVILEGED && syscall(SYS_setgroups, 0, NULL) < 0)
        return asb_errno();
    if (syscall(SYS_setresgid, plan->gid, plan->gid, plan->gid) < 0)
        return asb_errno();
    return asb_checked(syscall(SYS_setresuid, plan->uid, plan->uid, plan->uid));
}

/* A new UTS namespace starts with the host's two names. */
static int take_name(const asb_plan *plan)
{
    static const char no_domain[] = "(none)";
    if (!(plan->namespaces & CLONE_NEWUTS))
        return 0;
    if (sethostname(ASB_HOSTNAME, strlen(ASB_HOSTNAME)) < 0)
        return asb_errno();
    return asb_checked(setdomainname(no_domain, strlen(no_domain)));
}

/*
 * The guest keeps two capabilities, in the sandbox's user namespace only: CAP_SYS_ADMIN to give
 * each command a cgroup namespace, and CAP_SYS_PTRACE to read the memory use of one that is not
 * dumpable. Holding more than any command does is also, to the kernel, a reason to refuse them
 * ptrace() and setpriority() on it. With a storage it also keeps CAP_DAC_READ_SEARCH, out of use
 * but for measuring that.
 */
static int shed_capabilities(const asb_plan *plan, bool has_storage)
{
    /* First: PR_CAPBSET_DROP needs CAP_SETPCAP. */
    int r = kernel_bound_capabilities(plan->capabilities);
    if (r < 0)
        return r;
    uint64_t own = 1U << CAP_SYS_ADMIN | 1U << CAP_SYS_PTRACE;
    /* For RTM_NEWADDR in core/guest/listeners.c, on a network that has loopback alone. */
    if (plan->flags & ASB_PLAN_ADDS_ADDRESSES)
        own |= 1U << CAP_NET_ADMIN;
    if (has_storage)
        own |= 1U << CAP_DAC_READ_SEARCH;
    r = kernel_keep_capabilities(plan->capabilities | own);
    if (r < 0 || !has_storage)
        return r;
    return kernel_use_capability(CAP_DAC_READ_SEARCH, false);
}

/* Each of these sysctls belongs to a namespace that we have made, not to the host. */
static void tune_namespaces(const asb_plan *plan, int sysctl_fd)
{
    /* Watches also count against the namespace's owner, whose programs could be left with none. */
    if (plan->namespaces & CLONE_NEWUSER) {
        asb_write_text(sysctl_fd, "user/max_inotify_instances", "16");
        asb_write_text(sysctl_fd, "user/max_inotify_watches", "16384");
    }
    /* As Docker has it: a test server on port 80 harms nobody here. */
    if (plan->namespaces & CLONE_NEWNET)
        asb_write_text(sysctl_fd, "net/ipv4/ip_unprivileged_port_start", "0");
}

static int build(const asb_plan *plan, context *c, asb_error *err)
{
    const bool own_network = plan->namespaces & CLONE_NEWNET;
    launch_network network = LAUNCH_NO_HELPER;
    if (own_network)
        network = launch_network_start(c->keeper_fd);

    /* Until the keeper has written uid_map and gid_map, there is no id to take. */
    int r = await_reply(c, NULL, 0, err);
    if (r < 0)
        return r;
    r = launch_take_identity(plan);
    if (r < 0)
        return launch_refuse(err, r, "become the sandbox's user");

    /* setresuid() clears PR_SET_PDEATHSIG, so set it afterwards. If the keeper died before this
     * line, the next read from its socket fails. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);

    r = take_name(plan);
    if (r < 0)
        return launch_refuse(err, r, "name the sandbox");

    /* Opened before the root changes, because the sandbox's own /proc/sys is read-only. */
    ASB_AUTO_CLOSE int sysctl_fd = open("/proc/sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
    r = launch_build_root(&(launch_builder){ plan, open_source, hold, c }, &c->storage_fd, err);
    if (r < 0)
        return r;

    if (own_network) {
        r = launch_network_enter(&network, err);
        if (r < 0)
            return r;
    }
    /* After the network: a name in /proc/sys/net means the namespace of whoever looks it up. */
    tune_namespaces(plan, sysctl_fd);

    /* Last: every step above needs a capability. */
    r = shed_capabilities(plan, c->storage_fd >= 0);
    if (r < 0)
        return launch_refuse(err, r, "drop capabilities");
    return 0;
}

_Noreturn void launch_init(const asb_plan *plan, const guest_host *host, int keeper_fd)
{
    context c = { .keeper_fd = keeper_fd, .outer = host };
    asb_error error;
    int holder_fd = -1;
    if (plan->flags & ASB_PLAN_SLOT) {
        holder_fd = slot_fork_init(plan);
        if (holder_fd < 0) {
            launch_refuse(&error, holder_fd, "create a slot's PID namespace");
            launch_report(host->out_fd, &error);
            _exit(EXIT_FAILURE);
        }
    }
    int r = build(plan, &c, &error);
    if (r < 0) {
        launch_report(host->out_fd, &error);
        _exit(EXIT_FAILURE);
    }
    guest_host services = { .in_fd = host->in_fd,
                            .out_fd = host->out_fd,
                            .keep_caps = plan->capabilities,
                            .storage_fd = c.storage_fd,
                            .context = &c,
                            .open_cgroup = open_cgroup,
                            .release_cgroup = release_cgroup,
                            .spawn_by_host = spawn_by_host };
    if (plan->flags & ASB_PLAN_SLOT)
        slot_attach(&services, plan, holder_fd, bind_limits);
    guest_serve(&services);
}
