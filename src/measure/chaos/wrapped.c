/* Running an attack through a command line: another sandbox, or the bare interpreter of a control.
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "measure/chaos/judge.h"

/*
 * An unprivileged harness holds every capability in the arena's namespaces, and a program that it
 * starts holds none. A control gets them too. These sets belong to the calling thread alone.
 */
static void pass_on_capabilities(bool pass)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct sets[2] = { { 0 } };
    syscall(SYS_capget, &header, sets);
    for (int i = 0; i < 2; i++)
        sets[i].inheritable = pass ? sets[i].permitted : 0;
    syscall(SYS_capset, &header, sets);
    for (int capability = 0; pass && capability < 64; capability++)
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
}

static int start(const chaos_trial *trial, const asb_buf *payload, int ret_fds[2], asb_child *ret)
{
    ASB_AUTO_CLOSE int input_fd = asb_memfd("attack", payload->data, payload->size);
    int out[2] = { -1, -1 }, errors[2] = { -1, -1 };
    int r = input_fd < 0 ? input_fd : 0;
    if (r == 0 && (lseek(input_fd, 0, SEEK_SET) < 0 || pipe2(out, O_CLOEXEC) < 0 ||
                   pipe2(errors, O_CLOEXEC) < 0))
        r = asb_errno();
    /* The fourth is the descriptor that a careless caller leaves open. */
    const int fds[] = { input_fd, out[1], errors[1], trial->arena->leaked_fd };
    const char *const argv[] = { "/bin/sh", "-c", trial->setting->command, NULL };
    if (trial->arena->unprivileged)
        pass_on_capabilities(trial->setting->is_control);
    if (r == 0)
        r = asb_spawn(&(asb_spawn_request){ argv[0], argv, NULL, fds, ASB_COUNT(fds) }, ret);
    if (trial->arena->unprivileged)
        pass_on_capabilities(false);
    asb_closep(&out[1]);
    asb_closep(&errors[1]);
    ret_fds[0] = out[0];
    ret_fds[1] = errors[0];
    return r;
}

static bool relay(chaos_trial *trial, struct pollfd *source, asb_stream stream,
                  asb_output_fn *on_output)
{
    char chunk[65536];
    ssize_t got = source->revents ? read(source->fd, chunk, sizeof chunk) : -1;
    if (got > 0)
        on_output(trial, stream, chunk, (size_t)got);
    else if (got == 0)
        asb_closep(&source->fd);
    return got > 0;
}

void chaos_run_wrapped(chaos_trial *trial, const asb_buf *payload, asb_output_fn *on_output)
{
    enum { OUT, ERRORS, CANCEL };
    asb_child child = { 0, -1 };
    int fds[2], r = start(trial, payload, fds, &child);
    struct pollfd events[] = { { fds[0], POLLIN, 0 },
                               { fds[1], POLLIN, 0 },
                               { trial->cancel_fd, POLLIN, 0 } };
    uint64_t deadline_ns = asb_deadline_ns((int64_t)trial->setting->bound_ms + 60000);
    bool killed = false;
    /* The run is over when the command has exited, even if something still holds its output. */
    for (int status = -ETIMEDOUT; r == 0;) {
        bool open = events[OUT].fd >= 0 || events[ERRORS].fd >= 0;
        poll(events, ASB_COUNT(events), status != -ETIMEDOUT ? 0 : open ? 20 : 1);
        bool busy = relay(trial, &events[OUT], ASB_STDOUT, on_output);
        busy |= relay(trial, &events[ERRORS], ASB_STDERR, on_output);
        if (trial->released && !ASB_TAKE(killed, true))
            chaos_kill_named(trial->arena, trial->name);
        trial->overdue = asb_now_ns() >= deadline_ns;
        if (trial->overdue || events[CANCEL].revents || (status != -ETIMEDOUT && !busy))
            break;
        if (status == -ETIMEDOUT)
            status = trial->exit_code = asb_child_wait(&child, 0);
    }
    if (child.pid > 0) {
        kill(-child.pid, SIGTERM);
        asb_child_finish(&child, 2000);
    }
    asb_closep(&events[OUT].fd);
    asb_closep(&events[ERRORS].fd);
    if (r < 0)
        (void)asb_fail_errno(&trial->failure, r, "cannot start the command");
}
