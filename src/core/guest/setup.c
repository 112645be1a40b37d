/* Getting the guest ready for its first command, and clearing up after its last. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/guest/cpus.h"
#include "core/guest/gate.h"
#include "core/guest/hidden.h"
#include "core/guest/kernel.h"
#include "core/guest/landlock.h"
#include "core/guest/listeners.h"
#include "core/guest/meter.h"
#include "core/guest/processes.h"

static int open_folder(int dir_fd, const char *path)
{
    return asb_checked(openat(dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/* The working directory is NEW/NAME. mkdir() refuses a NEW that somebody else has made first. */
static int make_scratch(guest *g)
{
    const char *workdir = g->setup.workdir, *slash = strrchr(workdir, '/');
    if (!slash)
        return -EINVAL;
    ASB_AUTO_FREE char *scratch = strndup(workdir, (size_t)(slash - workdir));
    if (!scratch)
        return -ENOMEM;
    if (mkdir(scratch, 0700) < 0)
        return asb_errno();
    g->scratch = ASB_TAKE(scratch, NULL);

    char tmp[PATH_MAX];
    int r = asb_path_format(tmp, "%s/tmp", g->scratch);
    if (r < 0)
        return r;
    if (mkdir(workdir, 0755) < 0)
        return asb_errno();
    if (mkdir(tmp, 0755) < 0)
        return asb_errno();
    if (g->setup.landlock.size == 0)
        return 0;
    g->tmp_fd = open_folder(AT_FDCWD, tmp);
    return asb_guest_landlock_furnish(g->setup.landlock.data, g->setup.landlock.size, g->scratch);
}

static int open_folders(guest *g)
{
    if (guest_does(g, ASB_SETUP_TEMP_WORKDIR)) {
        int r = make_scratch(g);
        if (r < 0)
            return r;
    }
    g->work_fd = open_folder(AT_FDCWD, g->setup.workdir);
    if (g->work_fd < 0)
        return g->work_fd;
    if (g->tmp_fd < 0)
        g->tmp_fd = open_folder(AT_FDCWD, "/tmp");
    if (!g->scratch) {
        g->shm_fd = open_folder(AT_FDCWD, "/dev/shm");
        g->code_fd = open_folder(AT_FDCWD, ASB_CODE_FOLDER);
    }
    return 0;
}

/* An image's own variables say where its programs are, so they come after ours. */
static void inherit_environment(asb_strv *env)
{
    for (char **entry = environ; *entry; entry++)
        if (strchr(*entry, '=') && !asb_skip_prefix(*entry, "HOME=") &&
            !asb_skip_prefix(*entry, "PATH="))
            asb_strv_put_env(env, *entry);
    const char *ours = asb_strv_get_env(env, "PATH"), *theirs = getenv("PATH");
    if (!ours || !theirs)
        return;
    const char *system = strstr(ours, ASB_SYSTEM_PATH);
    if (!system)
        return;
    ASB_AUTO_BUF asb_buf path = { 0 };
    asb_buf_printf(&path, "PATH=%.*s%s%s", (int)(system - ours), ours, theirs,
                   system + strlen(ASB_SYSTEM_PATH));
    env->failed |= path.failed;
    asb_strv_put_env(env, asb_buf_str(&path));
}

/*
 * The guest steers the kernel's OOM killer where it shares a cgroup with the program, and where
 * several commands share one. The /proc files of a process that is not dumpable belong to root, and
 * setresuid() has left the guest so. No program has started yet that could use the moment.
 */
static void open_oom_score(guest *g)
{
    const bool is_exposed = guest_does(g, ASB_SETUP_OWN_CGROUP) || g->setup.landlock.size > 0;
    const bool has_rivals = g->host.open_cgroup && !guest_does(g, ASB_SETUP_ONE_SHOT) &&
                            !guest_does(g, ASB_SETUP_WATCH_MEMORY);
    if (has_rivals)
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    if (is_exposed || has_rivals)
        g->oom_score_fd = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
}

static int become_supervisor(guest *g, asb_error *err)
{
    sigset_t all, children;
    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &all, NULL);
    g->signal_fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    if (g->signal_fd < 0)
        return asb_fail_errno(err, -errno, "the guest cannot watch its children");

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && g->setup.nofile > 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    open_oom_score(g);
    /* A program of the same user cannot ptrace() a process that is not dumpable, nor open its
     * memory or descriptors in /proc. */
    if (prctl(PR_SET_DUMPABLE, !guest_does(g, ASB_SETUP_SHIELD), 0, 0, 0) < 0)
        return asb_fail_errno(err, -errno, "the guest cannot shield itself from tracing");
    /* A program can write megabytes while its watchdog waits for a CPU. */
    if (guest_does(g, ASB_SETUP_WATCH_DISK | ASB_SETUP_WATCH_STORAGE))
        kernel_wake_promptly();
    int r = guest_processes_init(g);
    if (r == 0 && guest_does(g, ASB_SETUP_WATCH_PIDS | ASB_SETUP_GATE_FILES))
        r = guest_gate_open();
    if (r < 0)
        return asb_fail_errno(err, r, "the guest cannot keep track of processes");
    return 0;
}

int guest_set_up(guest *g, asb_reader *body, asb_error *err)
{
    asb_setup *setup = &g->setup;
    int r = asb_setup_read(body, setup);
    if (r < 0)
        return asb_fail_errno(err, r, "the guest cannot read its settings");
    g->seal.on = guest_does(g, ASB_SETUP_SEAL);
    memcpy(g->seal.key, setup->key, sizeof setup->key);
    setup->workdir = strdup(setup->workdir);
    if (guest_does(g, ASB_SETUP_INHERIT_ENV))
        inherit_environment(&setup->env);
    if (!setup->workdir || setup->env.failed)
        return asb_no_memory(err);
    umask(022);

    /* First, so that all that we make belongs to the sandbox's user. */
    if (setup->landlock.size > 0) {
        r = asb_guest_landlock_prepare(setup->landlock.data, setup->landlock.size);
        if (r < 0)
            return asb_refuse(err, r, NULL, "cannot become the sandbox's own user: %s",
                              strerror(-r));
    }
    r = become_supervisor(g, err);
    if (r < 0)
        return r;
    r = open_folders(g);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot open the working directory '%s'", setup->workdir);
    r = guest_listeners_open(g, err);
    if (r < 0)
        return r;
    guest_cpus_init(g);
    if (guest_does(g, ASB_SETUP_WATCH_HIDDEN))
        guest_hidden_init();
    if (g->host.open_cgroup)
        return g->host.open_cgroup(g->host.context, 0, &g->cgroup, err);
    if (guest_does(g, ASB_SETUP_OWN_CGROUP))
        guest_meter_open_own(&g->cgroup);
    return 0;
}

void guest_tear_down(guest *g)
{
    if (g->has_children && !guest_does(g, ASB_SETUP_LEAVE_ORPHANS))
        guest_processes_end_all(g);
    if (g->scratch)
        asb_remove_tree(AT_FDCWD, ASB_TAKE(g->scratch, NULL));
}
