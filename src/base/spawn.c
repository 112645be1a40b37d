/* Starting other programs without forking the host. */
#include "base/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"

enum { FD_COUNT_MAX = 16 };

/* Every source first moves above the targets, where placing one cannot overwrite another. */
static int arrange_fds(const asb_spawn_request *request, posix_spawn_file_actions_t *actions)
{
    int count = (int)ASB_MAX(request->fd_count, (size_t)3), spare[FD_COUNT_MAX], next = count,
        r = 0;
    for (int i = 0; i < count && r == 0; i++) {
        spare[i] = (size_t)i < request->fd_count ? request->fds[i] : -1;
        if (spare[i] < 0 || spare[i] >= count)
            continue;
        for (size_t j = 0; j < request->fd_count; j++)
            next = ASB_MAX(next, request->fds[j] + 1);
        r = posix_spawn_file_actions_adddup2(actions, spare[i], next);
        spare[i] = next++;
    }
    for (int i = 0; i < count && r == 0; i++)
        r = spare[i] < 0 ? posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0)
                         : posix_spawn_file_actions_adddup2(actions, spare[i], i);
    return r != 0 ? r : posix_spawn_file_actions_addclosefrom_np(actions, count);
}

int asb_spawn(const asb_spawn_request *request, asb_child *ret)
{
    if (request->fd_count > FD_COUNT_MAX)
        return -EINVAL;
    char found[PATH_MAX];
    const char *path = request->path ? request->path : request->argv[0];
    if (!strchr(path, '/') && asb_find_program(path, NULL, found) < 0)
        return -ENOENT;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
    pid_t pid = 0;
    int r = arrange_fds(request, &actions);
    if (r == 0)
        r = posix_spawn(&pid, strchr(path, '/') ? path : found, &actions, &attributes,
                        (char *const *)request->argv,
                        request->envp ? (char *const *)request->envp : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (r != 0)
        return -r;
    *ret = (asb_child){ pid, (int)syscall(SYS_pidfd_open, pid, 0) };
    return 0;
}

int asb_child_wait(asb_child *child, int timeout_ms)
{
    if (child->pid <= 0)
        return -ECHILD;
    uint64_t deadline_ns = asb_deadline_ns(timeout_ms);
    int status = 0;
    pid_t reaped;
    while ((reaped = waitpid(child->pid, &status, WNOHANG)) == 0) {
        int left_ms = asb_timeout_ms(deadline_ns);
        if (left_ms == 0)
            return -ETIMEDOUT;
        struct pollfd ended = { .fd = child->pid_fd, .events = POLLIN };
        poll(&ended, 1, child->pid_fd < 0 ? 1 : left_ms);
    }
    asb_closep(&child->pid_fd);
    child->pid = 0;
    if (reaped < 0)
        return -ECHILD;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void asb_child_signal(const asb_child *child, int signal)
{
    if (child->pid > 0 && child->pid_fd >= 0)
        syscall(SYS_pidfd_send_signal, child->pid_fd, signal, NULL, 0);
    else if (child->pid > 0)
        kill(child->pid, signal);
}

int asb_child_finish(asb_child *child, int patience_ms)
{
    int r = asb_child_wait(child, patience_ms);
    if (r != -ETIMEDOUT)
        return r;
    kill(-child->pid, SIGKILL); /* it is not reaped, so the number is still its own */
    return asb_child_wait(child, -1);
}

static void collect(struct pollfd *source, asb_buf *into)
{
    char chunk[16384];
    ssize_t got = source->revents ? read(source->fd, chunk, sizeof chunk) : -1;
    if (got == 0)
        source->fd = -1;
    else if (got > 0 && into && into->size < 4 * ASB_MIB)
        asb_buf_add(into, chunk, (size_t)got);
}

int asb_command_run(const asb_command *command)
{
    ASB_AUTO_CLOSE int input_fd = asb_memfd("input", command->input, command->input_size);
    if (input_fd < 0)
        return input_fd;
    int out[2] = { -1, -1 }, errors[2] = { -1, -1 };
    bool ready = lseek(input_fd, 0, SEEK_SET) == 0 && pipe2(out, O_CLOEXEC) == 0 &&
                 pipe2(errors, O_CLOEXEC) == 0;
    const int fds[] = { input_fd, out[1], errors[1] };
    const asb_spawn_request request = { NULL, command->argv, command->envp, fds, ASB_COUNT(fds) };
    asb_child child = { 0, -1 };
    int r = ready ? asb_spawn(&request, &child) : asb_errno();
    asb_closep(&out[1]);
    asb_closep(&errors[1]);

    uint64_t deadline_ns = asb_deadline_ns(command->timeout_ms > 0 ? command->timeout_ms : 60000);
    struct pollfd sources[] = { { out[0], POLLIN, 0 }, { errors[0], POLLIN, 0 } };
    while (r == 0 && (sources[0].fd >= 0 || sources[1].fd >= 0) && asb_now_ns() < deadline_ns) {
        if (poll(sources, 2, asb_timeout_ms(deadline_ns)) <= 0)
            continue;
        collect(&sources[0], command->out);
        collect(&sources[1], command->errors);
    }
    asb_closep(&out[0]);
    asb_closep(&errors[0]);
    if (r == 0)
        r = asb_child_wait(&child, asb_timeout_ms(deadline_ns));
    if (r == -ETIMEDOUT)
        asb_child_finish(&child, 0);
    return r;
}

int asb_find_program(const char *name, const char *search_path, char ret_path[PATH_MAX])
{
    if (strchr(name, '/'))
        return access(name, X_OK) < 0 ? -ENOENT : asb_path_format(ret_path, "%s", name);
    const char *folder = search_path ?: getenv("PATH") ?: "/bin:/usr/bin";
    for (size_t length; *folder; folder += length + strspn(folder + length, ":")) {
        length = strcspn(folder, ":");
        struct stat info;
        /* Not the working directory, nor a folder in it: a sandbox may have written there. */
        if (*folder == '/' &&
            asb_path_format(ret_path, "%.*s/%s", (int)length, folder, name) == 0 &&
            access(ret_path, X_OK) == 0 && stat(ret_path, &info) == 0 && S_ISREG(info.st_mode))
            return 0;
    }
    return -ENOENT;
}
