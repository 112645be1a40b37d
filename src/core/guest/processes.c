/*
 * Finding and ending the sandbox's processes.
 *
 * A process can leave its group, its session and its parent, so none of those says which command
 * started it. A resource limit does: it is inherited, the filter keeps it from changing, and it can
 * be read on every boundary. Each command gets its own value of one that has no effect.
 */
#include "core/guest/processes.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "base/io.h"

enum { TAGS = 1 << 18, QUEUE_MAX = 32768, ANCESTORS_MAX = 4096 };

int guest_processes_init(guest *g)
{
    g->is_init = getpid() == 1;
    if (!g->is_init && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return asb_errno();
    g->proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (g->proc_fd < 0)
        return asb_errno();
    /* Linux ignores RLIMIT_LOCKS. gVisor cannot set it, but ignores RLIMIT_RSS. */
    const int resources[] = { RLIMIT_LOCKS, RLIMIT_RSS };
    for (size_t i = 0; i < ASB_COUNT(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) < 0 || limit.rlim_max <= TAGS)
            continue;
        if (setrlimit(resources[i], &limit) < 0)
            continue;
        g->tag_resource = resources[i];
        g->tag_base = ASB_MIN(limit.rlim_max, (rlim_t)INT32_MAX);
        return 0;
    }
    return -ENOTSUP;
}

uint64_t guest_tree_tag(const guest *g, uint32_t id)
{
    return g->tag_base - 1 - id % TAGS;
}

bool guest_tree_holds(const guest *g, const guest_tree *tree, const guest_process *process)
{
    struct rlimit tag;
    if (guest_does(g, ASB_SETUP_ONE_SHOT) || process->session == tree->leader)
        return true;
    if (prlimit(process->pid, g->tag_resource, NULL, &tag) < 0)
        return false;
    return tag.rlim_max == guest_tree_tag(g, tree->id);
}

bool guest_tree_of(const guest *g, const guest_process *process, guest_tree *ret)
{
    struct rlimit tag;
    if (prlimit(process->pid, g->tag_resource, NULL, &tag) < 0)
        return false;
    if (tag.rlim_max >= g->tag_base || tag.rlim_max < g->tag_base - TAGS)
        return false;
    *ret = (guest_tree){ .leader = -1, .id = (uint32_t)(g->tag_base - 1 - tag.rlim_max) };
    return true;
}

uint64_t guest_process_clock_ns(pid_t pid)
{
    /* The kernel's MAKE_PROCESS_CPUCLOCK(). clock_getcpuclockid() costs a second system call. */
    enum { CPUCLOCK_SCHED = 2 };
    const clockid_t clock = (clockid_t)(~(uint32_t)pid << 3 | CPUCLOCK_SCHED);
    struct timespec used;
    if (clock_gettime(clock, &used) < 0)
        return 0;
    return (uint64_t)used.tv_sec * ASB_SECOND + (uint64_t)used.tv_nsec;
}

/* Once the main thread has exited, the process's own entry shows no memory. Any other's does. */
static int read_living_thread(void *userdata, int tasks_fd, const char *thread, unsigned char type)
{
    (void)type;
    guest_process *process = userdata;
    char path[32], text[128];
    snprintf(path, sizeof path, "%s/statm", thread);
    if (asb_read_text(tasks_fd, path, text, sizeof text) <= 0)
        return 0;
    const char *resident = strchr(text, ' ');
    if (!resident)
        return 0;
    process->resident_bytes = strtoull(resident, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
    process->living_thread = (pid_t)strtol(thread, NULL, 10);
    return process->resident_bytes > 0;
}

static void each_in(const guest *g, const char *folder, asb_visit_fn *visit, void *userdata)
{
    ASB_AUTO_CLOSE int fd = openat(g->proc_fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        asb_each_entry(fd, visit, userdata);
}

void guest_process_each_descriptor(const guest *g, const guest_process *process,
                                   asb_visit_fn *visit, void *userdata)
{
    char path[32];
    snprintf(path, sizeof path, "%d/fd", process->living_thread);
    each_in(g, path, visit, userdata);
}

void guest_process_each_thread(const guest *g, const guest_process *process, asb_visit_fn *visit,
                               void *userdata)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", process->pid);
    each_in(g, path, visit, userdata);
}

bool guest_process_read(const guest *g, pid_t pid, guest_process *ret)
{
    /* As in proc(5). */
    enum { PARENT = 4, GROUP, SESSION, FAULTS = 10, USER_TICKS = 14, THREADS = 20, PAGES = 24 };
    char path[32], text[1024];
    snprintf(path, sizeof path, "%d/stat", pid);
    if (asb_read_text(g->proc_fd, path, text, sizeof text) <= 0)
        return false;
    /* The name in brackets is the program's to choose, so the fields start at the last one. */
    char *at = strrchr(text, ')');
    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    at += 3;
    uint64_t field[PAGES + 1] = { 0 };
    for (int i = PARENT; i <= PAGES; i++)
        field[i] = strtoull(at, &at, 10);
    const uint64_t *ticks = &field[USER_TICKS], *faults = &field[FAULTS];
    *ret = (guest_process){
        .pid = pid,
        .living_thread = pid,
        .parent = (pid_t)field[PARENT],
        .group = (pid_t)field[GROUP],
        .session = (pid_t)field[SESSION],
        .dead = (state == 'Z' || state == 'X') && field[THREADS] <= 1,
        .runnable = state == 'R',
        .stopped = state == 'T' || state == 't',
        .threads = (uint32_t)field[THREADS],
        .cpu_ns = (ticks[0] + ticks[1] + ticks[2] + ticks[3]) * 10 * ASB_MS,
        .faults = faults[0] + faults[1] + faults[2] + faults[3],
        .resident_bytes = field[PAGES] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    if (ret->resident_bytes == 0 && ret->threads > 1)
        guest_process_each_thread(g, ret, read_living_thread, ret);
    return true;
}

typedef struct {
    const guest *g;
    const guest_tree *tree;
    guest_process_fn *visit;
    void *userdata;
    pid_t self, *queue;
    size_t queued;
} walk;

static void offer(const walk *w, const guest_process *process)
{
    if (!w->tree || guest_tree_holds(w->g, w->tree, process))
        w->visit(w->userdata, process);
}

static bool descends_from_guest(const walk *w, guest_process process)
{
    for (int step = 0; step < ANCESTORS_MAX && process.parent != w->self; step++)
        if (process.parent <= 1 || !guest_process_read(w->g, process.parent, &process))
            return false;
    return process.parent == w->self;
}

static int visit_listed(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    const walk *w = userdata;
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    guest_process process;
    if (pid <= 0 || pid == w->self || !guest_process_read(w->g, pid, &process))
        return 0;
    if (w->g->is_init || descends_from_guest(w, process))
        offer(w, &process);
    return 0;
}

static int queue_children(void *userdata, int tasks_fd, const char *thread, unsigned char type)
{
    (void)type;
    walk *w = userdata;
    char text[4096];
    snprintf(text, sizeof text, "%s/children", thread);
    ASB_AUTO_CLOSE int fd = openat(tasks_fd, text, O_RDONLY | O_CLOEXEC);
    pid_t pid = 0;
    while (fd >= 0) {
        const ssize_t size = read(fd, text, sizeof text);
        if (size <= 0)
            break;
        for (ssize_t i = 0; i < size; i++) {
            if (text[i] != ' ')
                pid = pid * 10 + (text[i] - '0');
            else if (w->queued < QUEUE_MAX)
                w->queue[w->queued++] = ASB_TAKE(pid, 0);
            else
                return 0;
        }
    }
    return 0;
}

void guest_processes_each(const guest *g, const guest_tree *tree, guest_process_fn *visit,
                          void *userdata)
{
    static pid_t queue[QUEUE_MAX];
    walk w = { g, tree, visit, userdata, getpid(), queue, 0 };
    /* Among the host's processes, following children is far cheaper, where the kernel lists them.
     */
    if (g->is_init || faccessat(g->proc_fd, "thread-self/children", F_OK, 0) < 0) {
        each_in(g, ".", visit_listed, &w);
        return;
    }
    each_in(g, "self/task", queue_children, &w);
    for (size_t i = 0; i < w.queued; i++) {
        guest_process process;
        if (!guest_process_read(g, queue[i], &process))
            continue;
        guest_process_each_thread(g, &process, queue_children, &w);
        offer(&w, &process);
    }
}

typedef struct {
    int signal;
    bool any;
} volley;

static void send_signal(void *userdata, const guest_process *process)
{
    volley *v = userdata;
    if (!process->dead && kill(process->pid, v->signal) == 0)
        v->any = true;
}

bool guest_processes_signal(const guest *g, const guest_tree *tree, int signal)
{
    /* The kernel does this under a lock that fork needs, so even a fork bomb cannot outrun it. */
    if (g->is_init && (!tree || guest_does(g, ASB_SETUP_ONE_SHOT)))
        return kill(-1, signal) == 0;
    volley v = { signal, false };
    guest_processes_each(g, tree, send_signal, &v);
    return v.any;
}

static struct {
    pid_t pids[QUEUE_MAX];
    size_t count;
} paused;

typedef struct {
    const guest *g;
    uint64_t patience_until_ns;
} pausing;

/* A shell with job control gives up waiting for a job that stops, unless it has stopped first. */
static bool may_stop_unseen(const pausing *p, const guest_process *process)
{
    if (process->group == process->session || process->parent == getpid())
        return true;
    for (;;) {
        guest_process parent;
        if (!guest_process_read(p->g, process->parent, &parent))
            return true;
        if (parent.group == process->group || parent.stopped)
            return true;
        if (asb_now_ns() > p->patience_until_ns)
            return false;
        nanosleep(&(struct timespec){ .tv_nsec = 50000 }, NULL);
    }
}

static void pause_process(void *userdata, const guest_process *process)
{
    if (process->stopped || paused.count == QUEUE_MAX || !may_stop_unseen(userdata, process))
        return;
    if (kill(process->pid, SIGSTOP) == 0)
        paused.pids[paused.count++] = process->pid;
}

void guest_processes_pause(const guest *g)
{
    guest_processes_each(g, NULL, pause_process, &(pausing){ g, asb_now_ns() + 10 * ASB_MS });
}

/* Children first, so that a shell does not wake to find its job stopped. */
void guest_processes_resume(void)
{
    while (paused.count > 0)
        kill(paused.pids[--paused.count], SIGCONT);
}

void guest_processes_end_all(guest *g)
{
    for (uint64_t until_ns = asb_now_ns() + 10 * ASB_SECOND; asb_now_ns() < until_ns;) {
        guest_processes_signal(g, NULL, SIGKILL);
        pid_t reaped;
        do
            reaped = waitpid(-1, NULL, WNOHANG | __WALL);
        while (reaped > 0);
        if (reaped < 0)
            break;
        poll(NULL, 0, 1);
    }
    g->has_children = false;
}
