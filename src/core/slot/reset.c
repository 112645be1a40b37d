/*
 * What happens between two jobs. A job has no capability and the filter's allow-list, so this is
 * all that it can change and that outlasts its processes:
 *
 *   processes, and what they hold    killed as the job ends; checked here
 *   signals that wait at the guest   taken off its queue
 *   files, in tmpfs and devpts       each file system that was touched is replaced (mounts.c)
 *   the network namespace            checked (traces.c)
 *   System V and POSIX IPC           checked (traces.c)
 *   the cgroups' memory and peak     the charge is checked, and the peak is reset
 *   their other counters             read before and after each job; a kill for memory is checked
 *   their CPU quota                  refilled
 *   the times of entries in /proc    dropped, with the cached entries
 *   the next pid                     rewound
 *   the guest's own records          cleared; its totals in /proc/1 are covered (mounts.c)
 *
 * The template is out of a job's reach, and every other mount is read-only. When a check fails, or
 * any step does, there is no next job: the host destroys the slot.
 */
#include <fcntl.h>
#include <signal.h>

#include "base/io.h"
#include "core/guest/channel.h"
#include "core/guest/meter.h"
#include "core/launcher/mount.h"
#include "core/slot/slot.h"

/* The kernel frees a job's page tables and stacks some milliseconds after the job has gone. */
#define RESIDUE_MAX_BYTES (4 * ASB_MIB)

/* The kernel charges this much at a time, so a fresh cgroup's peak is never less. */
#define CHARGE_BATCH_BYTES (256 * ASB_KIB)

/* A job that used less CPU time than this has left most of a whole CPU's 100 ms period. */
#define QUOTA_SLICE_NS (20 * ASB_MS)

static int check_processes(guest *g, slot *s)
{
    (void)g, (void)s;
    /* For PID 1, this finds every other process in the namespace, zombies too. */
    if (kill(-1, 0) == 0 || errno != ESRCH)
        return ASB_SLOT_UNCLEAN;
    return 0;
}

/*
 * A job can queue signals at the guest, with pidfd_send_signal() on /proc/1 or with F_SETSIG. The
 * guest blocks them all, so they would count against every later job's RLIMIT_SIGPENDING.
 */
static int drop_signals(guest *g, slot *s)
{
    (void)g, (void)s;
    sigset_t waiting;
    sigfillset(&waiting);
    sigdelset(&waiting, SIGCHLD); /* guest_reap() takes those */
    while (sigtimedwait(&waiting, NULL, &(struct timespec){ 0 }) > 0)
        continue;
    if (errno != EAGAIN)
        return asb_errno();
    return 0;
}

static int check_traces(guest *g, slot *s)
{
    (void)g;
    return slot_traces_unchanged(&s->traces) ? 0 : ASB_SLOT_UNCLEAN;
}

static void reopen(int *fd, const char *path)
{
    asb_closep(fd);
    *fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The guest measures files by these. They and its working directory hold the old file systems. */
int slot_reopen_folders(guest *g)
{
    reopen(&g->tmp_fd, "/tmp");
    reopen(&g->shm_fd, "/dev/shm");
    if (g->code_fd >= 0)
        reopen(&g->code_fd, ASB_CODE_FOLDER);
    reopen(&g->work_fd, g->setup.workdir);
    if (g->work_fd < 0)
        return asb_errno();
    return asb_checked(chdir("/"));
}

int slot_renew_mounts(guest *g, slot *s)
{
    const int replaced = slot_mounts_renew(s->mounts, &s->limits);
    if (replaced <= 0)
        return replaced;
    return slot_reopen_folders(g);
}

static uint64_t charged_bytes(const guest_cgroup *cgroup)
{
    char text[32] = "";
    if (pread(cgroup->fds[GUEST_CG_USAGE], text, sizeof text - 1, 0) < 0)
        return UINT64_MAX;
    return asb_keyed_number(text, "");
}

static int check_memory(guest *g, slot *s)
{
    if (!s->plan->cgroups.parents[ASB_CGROUP_MEMORY])
        return 0;
    /* The kernel may have chosen the template. */
    if (guest_meter_oom_kills(&g->cgroup) > 0)
        return ASB_SLOT_UNCLEAN;
    if (s->first_bytes == 0 || charged_bytes(&g->cgroup) <= s->first_bytes + RESIDUE_MAX_BYTES)
        return 0;

    /* The job's files are still charged, and the template will need room to fork. */
    int r = slot_renew_mounts(g, s);
    if (r < 0)
        return r;
    /* What is left is mostly page cache. It goes with the slot, and so stays cached. */
    if (charged_bytes(&g->cgroup) > s->first_bytes + RESIDUE_MAX_BYTES)
        return ASB_SLOT_UNCLEAN;
    return 0;
}

static int reset_peak(guest *g, slot *s)
{
    if (!s->plan->cgroups.parents[ASB_CGROUP_MEMORY])
        return 0;
    s->idle_bytes = charged_bytes(&g->cgroup);
    if (s->idle_bytes == UINT64_MAX)
        return ASB_SLOT_UNCLEAN;
    if (s->first_bytes == 0)
        s->first_bytes = s->idle_bytes;
    /* cgroup v2 refuses this before Linux 6.12. */
    if (pwrite(g->cgroup.fds[GUEST_CG_PEAK], "0", 1, 0) < 0)
        s->stale_peak_bytes = guest_meter_peak_bytes(&g->cgroup);
    return 0;
}

uint64_t slot_peak_bytes(const guest *g, const slot *s)
{
    const uint64_t peak = guest_meter_peak_bytes(&g->cgroup);
    if (peak <= s->stale_peak_bytes)
        return 0;
    return ASB_MAX(peak - ASB_MIN(peak, s->idle_bytes), CHARGE_BATCH_BYTES);
}

static int refill_quota(guest *g, slot *s)
{
    if (!s->plan->cgroups.parents[ASB_CGROUP_CPU])
        return 0;
    const uint64_t cpu_ns = guest_meter_cpu_ns(&g->cgroup);
    const uint64_t used_ns = cpu_ns - ASB_TAKE(s->cpu_ns, cpu_ns);
    const bool fraction = s->plan->cgroups.millicpus % 1000 != 0;
    if (used_ns < QUOTA_SLICE_NS && !fraction)
        return 0;
    return s->limit_cgroups(g->host.context, s->limits.memory_bytes, s->limits.pids);
}

/* The go-between is then 2 and the job 3, as the first command of a fresh sandbox is. */
static int rewind_pids(guest *g, slot *s)
{
    (void)g;
    return pwrite(s->last_pid_fd, "1", 1, 0) < 0 ? asb_errno() : 0;
}

/* An entry of /proc is stamped when it is first looked up, and so would show what a job read. */
static int forget_lookups(guest *g, slot *s)
{
    (void)g, (void)s;
    return mount_drop_cached_entries("/proc");
}

static void forget_job(guest *g)
{
    while (g->channels) {
        guest_channel *channel = g->channels;
        g->channels = channel->next;
        guest_channel_free(g, channel);
    }
    g->commands_started = 0;
    g->tick_ns = 0;
    g->watch = (guest_watch){ 0 };
    guest_meter_forget(g);
    g->cpus.chosen = false;
    g->cpus.sampled_ns = 0;
}

static int request_fork(guest *g, slot *s)
{
    (void)g;
    return slot_fork_request(s);
}

static int await_fork(guest *g, slot *s)
{
    (void)g;
    return slot_fork_await(s);
}

int slot_reset(guest *g, slot *s)
{
    static const struct {
        uint32_t bit; /* 0 for a step that even a control takes */
        int (*take)(guest *g, slot *s);
    } steps[] = {
        /* First, as a process that lived could undo the rest. */
        { ASB_RESET_PROCESSES, check_processes },
        { ASB_RESET_PROCESSES, drop_signals },
        /* Before the fork, whose socket would be counted. */
        { ASB_RESET_TRACES, check_traces },
        { ASB_RESET_CGROUPS, check_memory },
        { ASB_RESET_CGROUPS, refill_quota },
        { ASB_RESET_PIDS, rewind_pids },
        /* umount2() sleeps for an RCU grace period, so the template forks meanwhile. The fork
         * touches no file until it has its order. */
        { 0, request_fork },
        { ASB_RESET_HISTORY, forget_lookups },
        { ASB_RESET_MOUNTS, slot_renew_mounts },
        { 0, await_fork },
        { ASB_RESET_CGROUPS, reset_peak },
    };
    slot_fork_discard(s);
    forget_job(g);
    for (size_t i = 0; i < ASB_COUNT(steps); i++) {
        if ((s->resets & steps[i].bit) != steps[i].bit)
            continue;
        int r = steps[i].take(g, s);
        if (r < 0)
            return r;
    }
    return 0;
}
