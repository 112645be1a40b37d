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
    if (write(child->report_fd, &report, sizeof report) < 0)
        _exit(126);
    _exit(127);
}

static int join_cgroups(const guest_child *child)
{
    for (int i = GUEST_CG_JOIN; i < GUEST_CG_FOLDER; i++) {
        const int fd = child->cgroup->fds[i];
        if (fd >= 0 && write(fd, "0", 1) < 0)
            return asb_errno();
    }
    return 0;
}

/* A session of its own keeps the guest out of reach of group signals and of job control. */
static int take_stdio(const guest_child *child)
{
    if (setsid() < 0)
        return asb_errno();
    for (int fd = 0; fd < 3; fd++)
        if (dup2(child->stdio_fds[fd], fd) < 0)
            return asb_errno();
    if (child->exec->flags & ASB_EXEC_TTY)
        return asb_checked(ioctl(STDIN_FILENO, TIOCSCTTY, 0));
    return 0;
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
    for (size_t i = 0; i < ASB_COUNT(limits); i++) {
        if (limits[i].value == 0)
            continue;
        /* Deep recursion is ordinary, so a program may raise its stack: memory bounds it anyway. */
        const bool soft_only = limits[i].resource == RLIMIT_STACK;
        int r = lower_limit(limits[i].resource, limits[i].value, soft_only);
        if (r < 0)
            return r;
    }
    if (setup->flags & ASB_SETUP_DROP_CAPS) {
        /* 1, unlike 0, also keeps a crash from starting the host's core_pattern handler. */
        lower_limit(RLIMIT_CORE, 1, false);
        lower_limit(RLIMIT_NICE, 0, false);
        lower_limit(RLIMIT_RTPRIO, 0, false);
    }
    return 0;
}

/* After `chmod -R 644 .` no command could start, not even the one that would put it right. */
static int enter_workdir(const char *workdir)
{
    if (chdir(workdir) == 0)
        return 0;
    if (errno != EACCES)
        return asb_errno();
    struct stat info;
    if (lstat(workdir, &info) < 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid())
        return -EACCES;
    if (chmod(workdir, (info.st_mode & ~(mode_t)S_IFMT) | S_IXUSR) < 0)
        return -EACCES;
    return asb_checked(chdir(workdir));
}

static int enter_folder(const guest_child *child)
{
    const int r = enter_workdir(child->setup->workdir);
    if (r < 0)
        return r;
    if (*child->exec->cwd && chdir(child->exec->cwd) < 0)
        return asb_errno();
    return 0;
}

static int enter_landlock_domain(const guest_child *child)
{
    const asb_setup *setup = child->setup;
    char tmp[PATH_MAX] = "/tmp";
    if (child->scratch) {
        int r = asb_path_format(tmp, "%s/tmp", child->scratch);
        if (r < 0)
            return r;
    }
    return asb_guest_landlock_apply(setup->landlock.data, setup->landlock.size, setup->workdir,
                                    tmp);
}

static int set_no_new_privs(void)
{
    return asb_checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

static int drop_privileges(const guest_child *child)
{
    const asb_setup *setup = child->setup;
    const bool landlock = setup->landlock.size > 0;
    if (setup->flags & ASB_SETUP_DROP_CAPS || child->keep_caps != 0) {
        int r = kernel_pass_on_capabilities(child->keep_caps);
        if (r < 0)
            return r;
    }
    /* Without CAP_SYS_ADMIN, landlock_restrict_self() needs no_new_privs first. */
    if (setup->flags & ASB_SETUP_NO_NEW_PRIVS || landlock) {
        int r = set_no_new_privs();
        if (r < 0)
            return r;
    }
    if (landlock)
        return enter_landlock_domain(child);
    return 0;
}

static int load_filter(const asb_buf *filter)
{
    const struct sock_fprog program = { (unsigned short)(filter->size / sizeof(struct sock_filter)),
                                        (struct sock_filter *)(void *)filter->data };
    if (program.len == 0)
        return 0;
    int r = asb_checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0));
    if (r != -EACCES)
        return r;
    /* The policy did not ask for no_new_privs, but without CAP_SYS_ADMIN the kernel does. */
    r = set_no_new_privs();
    if (r < 0)
        return r;
    return asb_checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0));
}

/* Ignored signals and the mask survive exec. This goes round libc, which protects a few. */
static void reset_signals(void)
{
    const uint64_t none = 0, default_action[4] = { 0 };
    for (int signal = 1; signal <= 64; signal++)
        syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof none);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof none);
}

/* The steps that need the guest's descriptors or its capabilities. */
static int take_place(const guest_child *child, bool already_in_cgroup)
{
    if (!already_in_cgroup) {
        int r = join_cgroups(child);
        if (r < 0)
            return r;
    }
    /* After joining, so that its own cgroup is the root of all that it can see. */
    if (child->setup->flags & ASB_SETUP_CGROUP_NS && unshare(CLONE_NEWCGROUP) < 0)
        return asb_errno();
    int r = take_stdio(child);
    if (r < 0)
        return r;
    return guest_cpus_pin(child->cpus, child->setup->cpus);
}

void guest_child_confine(const guest_child *child, bool already_in_cgroup)
{
    int r = take_place(child, already_in_cgroup);
    if (r < 0)
        fail(child, ASB_STEP_CONFINE, r);

    r = enter_folder(child);
    if (r < 0)
        fail(child, ASB_STEP_CWD, r);
    umask(022);

    /* O_CLOEXEC is not enough: a warm start runs the program with no execve(). */
    kernel_close_all_but(child->report_fd);

    r = drop_privileges(child);
    if (r < 0)
        fail(child, ASB_STEP_CONFINE, r);

    /* After Landlock, which opens files that a low RLIMIT_NOFILE could refuse. */
    r = set_limits(child);
    if (r < 0)
        fail(child, ASB_STEP_CONFINE, r);

    /* Last: the seccomp filter refuses calls that the steps above need. */
    r = load_filter(&child->setup->filter);
    if (r < 0)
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
    const int folder_fd = child->cgroup->fds[GUEST_CG_FOLDER];
    int pid = -ENOSYS;
    if (folder_fd >= 0)
        pid = kernel_fork_into_cgroup(folder_fd);
    const bool in_cgroup = pid >= 0;
    if (!in_cgroup)
        pid = asb_checked(fork());
    if (pid != 0)
        return pid;
    guest_gate_enter(child->setup);
    guest_child_confine(child, in_cgroup);
    execute(child);
}
