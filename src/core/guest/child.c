/* What a new process does between fork and exec. */
#include "core/guest/child.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/guest/cpus.h"
#include "core/guest/gate.h"
#include "core/guest/kernel.h"
#include "core/guest/landlock.h"

static _Noreturn void fail(const guest_child *child, asb_start_step step, int error)
{
    const guest_child_report report = { step, error };
    _exit(write(child->report_fd, &report, sizeof report) < 0 ? 126 : 127);
}

static int join_cgroups(const guest_child *child, bool already_in_cgroup)
{
    for (int i = GUEST_CG_JOIN; i < GUEST_CG_FOLDER && !already_in_cgroup; i++)
        if (child->cgroup->fds[i] >= 0 && write(child->cgroup->fds[i], "0", 1) < 0)
            return asb_errno();
    /* After joining, so that its own cgroup is the root of all it can see. */
    return child->setup->flags & ASB_SETUP_CGROUP_NS ? asb_checked(unshare(CLONE_NEWCGROUP)) : 0;
}

/* A session of its own keeps the guest out of reach of group signals and of job control. */
static int take_stdio(const guest_child *child)
{
    if (setsid() < 0)
        return asb_errno();
    for (int fd = 0; fd < 3; fd++)
        if (dup2(child->stdio_fds[fd], fd) < 0)
            return asb_errno();
    return child->exec->flags & ASB_EXEC_TTY ? asb_checked(ioctl(0, TIOCSCTTY, 0)) : 0;
}

/* A lower limit that we inherited is kept: it cannot be raised, and it is only stricter. */
static int lower_limit(int resource, uint64_t value, bool soft_only)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return asb_errno();
    limit.rlim_cur = ASB_MIN(limit.rlim_max, (rlim_t)value);
    if (!soft_only)
        limit.rlim_max = limit.rlim_cur;
    return asb_checked(setrlimit(resource, &limit));
}

static int set_limits(const guest_child *child)
{
    const asb_setup *setup = child->setup;
    const struct {
        int resource;
        uint64_t value;
    } limits[] = {
        { RLIMIT_NOFILE, setup->nofile },    { RLIMIT_FSIZE, setup->fsize_bytes },
        { RLIMIT_NPROC, setup->nproc },      { RLIMIT_STACK, setup->stack_bytes },
        { child->tag_resource, child->tag },
    };
    int r = 0;
    /* Deep recursion is ordinary, so a program may raise its stack: memory bounds it anyway. */
    for (size_t i = 0; i < ASB_COUNT(limits) && r == 0; i++)
        if (limits[i].value > 0)
            r = lower_limit(limits[i].resource, limits[i].value,
                            limits[i].resource == RLIMIT_STACK);
    if (r < 0 || !(setup->flags & ASB_SETUP_DROP_CAPS))
        return r;
    /* 1, unlike 0, also keeps a crash from starting the host's core dump handler. */
    lower_limit(RLIMIT_CORE, 1, false);
    lower_limit(RLIMIT_NICE, 0, false);
    lower_limit(RLIMIT_RTPRIO, 0, false);
    return 0;
}

static int enter_folder(const guest_child *child)
{
    const char *cwd = child->exec->cwd;
    return chdir(child->setup->workdir) < 0 || (*cwd && chdir(cwd) < 0) ? asb_errno() : 0;
}

static int drop_privileges(const guest_child *child)
{
    const asb_setup *setup = child->setup;
    int r = 0;
    if (child->keep_caps)
        r = kernel_pass_on_capabilities();
    else if (setup->flags & ASB_SETUP_DROP_CAPS)
        r = kernel_keep_capabilities(0);
    /* Without a capability, neither a filter nor Landlock can be loaded unless this is set. */
    bool needed = setup->landlock.size > 0 || (setup->flags & ASB_SETUP_NO_NEW_PRIVS);
    if (r == 0 && needed)
        r = asb_checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    if (r < 0 || setup->landlock.size == 0)
        return r;
    char tmp[PATH_MAX];
    r = asb_path_format(tmp, "%s/tmp", child->scratch ? child->scratch : "");
    return r < 0 ? r
                 : asb_guest_landlock_apply(setup->landlock.data, setup->landlock.size,
                                            setup->workdir, tmp);
}

static int load_filter(const asb_buf *filter)
{
    const struct sock_fprog program = { (unsigned short)(filter->size / sizeof(struct sock_filter)),
                                        (struct sock_filter *)(void *)filter->data };
    if (program.len == 0)
        return 0;
    int r = asb_checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0));
    if (r == -EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        r = asb_checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0));
    return r;
}

/* Ignored signals and the mask survive exec. This goes round libc, which protects a few. */
static void reset_signals(void)
{
    const uint64_t none = 0, default_action[4] = { 0 };
    for (int signal = 1; signal <= 64; signal++)
        syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof none);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof none);
}

void guest_child_confine(const guest_child *child, bool already_in_cgroup)
{
    int r;
    if ((r = join_cgroups(child, already_in_cgroup)) < 0 || (r = take_stdio(child)) < 0 ||
        (r = guest_cpus_pin(child->cpus, child->setup->cpus)) < 0)
        fail(child, ASB_STEP_CONFINE, r);
    if ((r = enter_folder(child)) < 0)
        fail(child, ASB_STEP_CWD, r);
    umask(022);
    kernel_close_all_but(child->report_fd);
    if ((r = drop_privileges(child)) < 0 || (r = set_limits(child)) < 0 ||
        (r = load_filter(&child->setup->filter)) < 0)
        fail(child, ASB_STEP_CONFINE, r);
    reset_signals();
}

static _Noreturn void execute(const guest_child *child)
{
    char **argv = child->exec->argv.items;
    environ = child->env;
    execvp(argv[0], argv);
    fail(child, ASB_STEP_EXEC, asb_errno());
}

int guest_child_spawn(const guest_child *child)
{
    /* Being born in a v2 cgroup spares the wait for a grace period that moving into one takes. */
    int folder_fd = child->cgroup->fds[GUEST_CG_FOLDER];
    int pid = folder_fd >= 0 ? kernel_fork_into_cgroup(folder_fd) : -ENOSYS;
    bool in_cgroup = pid >= 0;
    if (!in_cgroup)
        pid = asb_checked(fork());
    if (pid != 0)
        return pid;
    guest_gate_enter(child->setup);
    guest_child_confine(child, in_cgroup);
    execute(child);
}
