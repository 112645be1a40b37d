/*
 * Freezing a sandbox from outside, by the host's /proc. The keeper is our child, the guest is the
 * keeper's, and all that descends from the guest is the program's.
 */
#include "sandbox/freeze.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"

#define PATIENCE_NS (10 * ASB_SECOND)
/* The parent of a vfork() sleeps in state D for as long as its child is stopped. */
#define SLEEPER_PATIENCE_NS (100 * ASB_MS)

typedef struct {
    pid_t pid, parent;
    unsigned long long started; /* with the pid, it names one process for ever */
    char state;
} process;

/* An asb_buf of processes. */
static size_t count_of(const asb_buf *list)
{
    return list->size / sizeof(process);
}

static process item_of(const asb_buf *list, size_t index)
{
    process item;
    memcpy(&item, list->data + index * sizeof item, sizeof item);
    return item;
}

struct asb_frozen {
    process guest;
    asb_buf stopped; /* parents first */
};

static bool read_process(int dir_fd, const char *folder, process *ret)
{
    char path[NAME_MAX + sizeof "/stat"], text[1024];

    snprintf(path, sizeof path, "%s/stat", folder);
    if (asb_read_text(dir_fd, path, text, sizeof text) <= 0)
        return false;
    /* The program chooses its name, which comes before the last parenthesis. */
    const char *fields = strrchr(text, ')');
    ret->pid = (pid_t)strtol(text, NULL, 10);
    return fields && sscanf(fields,
                            ") %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s "
                            "%*s %*s %llu",
                            &ret->state, &ret->parent, &ret->started) == 3;
}

/* Its folder in /proc, which serves as a pidfd; or -ESRCH if the pid has passed to another. */
static int open_process(const process *wanted, process *ret_now)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d", (int)wanted->pid);
    ASB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !read_process(fd, ".", ret_now) || ret_now->started != wanted->started)
        return -ESRCH;
    return ASB_TAKE(fd, -1);
}

static int send_signal(int process_fd, int signal)
{
    return asb_checked(syscall(SYS_pidfd_send_signal, process_fd, signal, NULL, 0));
}

static int add_process(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    process found;

    (void)type;
    if (*name >= '1' && *name <= '9' && read_process(dir_fd, name, &found))
        asb_buf_add(userdata, &found, sizeof found);
    return 0;
}

static int list_processes(int dir_fd, const char *folder, asb_buf *list)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    int r = asb_each_entry(fd, add_process, list);
    if (r == 0 && list->failed)
        return -ENOMEM;
    return r;
}

static void add_children(const asb_buf *all, pid_t parent, asb_buf *family)
{
    for (size_t i = 0; i < count_of(all); i++) {
        const process each = item_of(all, i);
        if (each.parent == parent)
            asb_buf_add(family, &each, sizeof each);
    }
}

/* The guest, then its descendants, each after its parent. */
static int list_family(pid_t keeper, asb_buf *family)
{
    ASB_AUTO_BUF asb_buf all = { 0 };

    int r = list_processes(AT_FDCWD, "/proc", &all);
    if (r < 0)
        return r;
    add_children(&all, keeper, family);
    for (size_t i = 0; i < count_of(family) && i < count_of(&all); i++)
        add_children(&all, item_of(family, i).pid, family);
    if (family->failed)
        return -ENOMEM;
    return count_of(family) > 0 ? 0 : -ESRCH;
}

int asb_sandbox_each_process(asb_sandbox *sandbox, void (*visit)(void *userdata, int process_fd),
                             void *userdata)
{
    ASB_AUTO_BUF asb_buf family = { 0 };

    int r = list_family(asb_sandbox_link(sandbox)->child.pid, &family);
    for (size_t i = 0; r == 0 && i < count_of(&family); i++) {
        const process each = item_of(&family, i);
        process now;
        ASB_AUTO_CLOSE int fd = open_process(&each, &now);
        if (fd >= 0)
            visit(userdata, fd);
    }
    return r;
}

/* Whether each of its threads is in one of these states. */
static bool is_in(int process_fd, const char *states)
{
    ASB_AUTO_BUF asb_buf threads = { 0 };

    list_processes(process_fd, "task", &threads);
    for (size_t i = 0; i < count_of(&threads); i++)
        if (!strchr(states, item_of(&threads, i).state))
            return false;
    return true;
}

static bool was_stopped(const asb_frozen *frozen, const process *target)
{
    for (size_t i = 0; i < count_of(&frozen->stopped); i++) {
        const process each = item_of(&frozen->stopped, i);
        if (each.pid == target->pid && each.started == target->started)
            return true;
    }
    return false;
}

/* Returns 1 if it had to be stopped, or has gone: either way it may have left a new child. */
static int stop(asb_frozen *frozen, const process *target, uint64_t deadline_ns)
{
    process now;

    ASB_AUTO_CLOSE int fd = open_process(target, &now);
    if (fd < 0)
        return 1;
    const bool known = was_stopped(frozen, target);
    if (is_in(fd, known ? "TtZXD" : "TtZX"))
        return 0;
    if (!known)
        asb_buf_add(&frozen->stopped, target, sizeof *target);
    if (frozen->stopped.failed)
        return -ENOMEM;

    const uint64_t sleepers_ns = asb_now_ns() + SLEEPER_PATIENCE_NS;
    do {
        if (asb_now_ns() > deadline_ns)
            return -EBUSY;
        int r = send_signal(fd, SIGSTOP);
        if (r < 0 && r != -ESRCH)
            return r;
        nanosleep(&(struct timespec){ .tv_nsec = 100000 }, NULL);
    } while (!is_in(fd, asb_now_ns() > sleepers_ns ? "TtZXD" : "TtZX"));
    return 1;
}

/*
 * Parents first: a shell with job control gives up waiting for a job that it sees stop. Returns how
 * many were still running.
 */
static int stop_family(asb_frozen *frozen, pid_t keeper, uint64_t deadline_ns)
{
    ASB_AUTO_BUF asb_buf family = { 0 };
    int running = 0;

    int r = list_family(keeper, &family);
    if (r < 0)
        return r;
    frozen->guest = item_of(&family, 0);
    for (size_t i = 1; i < count_of(&family); i++) {
        const process each = item_of(&family, i);
        r = stop(frozen, &each, deadline_ns);
        if (r < 0)
            return r;
        running += r;
    }
    if (running > 0 && asb_now_ns() > deadline_ns)
        return -EBUSY;
    return running;
}

int asb_sandbox_freeze(asb_sandbox *sandbox, asb_frozen **ret, asb_error *err)
{
    const asb_backend *backend = asb_sandbox_spec(sandbox)->backend;
    if (!asb_backend_has(backend, ASB_BACKEND_BUILT_IN))
        return asb_usage(err, "use --backend native", "the %s back end cannot pause a sandbox",
                         backend->name);
    ASB_AUTO_THAW asb_frozen *frozen = calloc(1, sizeof *frozen);
    if (!frozen)
        return asb_no_memory(err);

    const uint64_t deadline_ns = asb_now_ns() + PATIENCE_NS;
    int r = asb_sandbox_alive(sandbox) ? 1 : -ESRCH;
    while (r > 0)
        r = stop_family(frozen, asb_sandbox_link(sandbox)->child.pid, deadline_ns);
    if (r == -ESRCH)
        return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "the sandbox has ended");
    if (r == -EBUSY)
        return asb_fail(err, r, "end its commands, and try again",
                        "the sandbox's processes would not stop within 10 s");
    if (r < 0)
        return asb_fail_errno(err, r, "cannot stop the sandbox's processes");
    *ret = ASB_TAKE(frozen, NULL);
    return 0;
}

bool asb_frozen_lives(const asb_frozen *frozen)
{
    process now;

    ASB_AUTO_CLOSE int fd = open_process(&frozen->guest, &now);
    return fd >= 0 && now.state != 'Z' && now.state != 'X';
}

/* Children first, so that a shell does not wake to find its job stopped. */
void asb_frozen_thaw(asb_frozen *frozen)
{
    if (!frozen)
        return;
    for (size_t i = count_of(&frozen->stopped); i-- > 0;) {
        const process each = item_of(&frozen->stopped, i);
        process now;
        ASB_AUTO_CLOSE int fd = open_process(&each, &now);
        if (fd >= 0)
            send_signal(fd, SIGCONT);
    }
    asb_buf_free(&frozen->stopped);
    free(frozen);
}
