/* Turning Ctrl-C and its kin into a cancellation, so that a command can clean up first. */
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "core/plan/cgroup.h"
#include "front/cli/cli.h"

static volatile sig_atomic_t caught;
static int cancel_fd = -1;

static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

void asb_cli_interrupt(int number)
{
    int saved = errno;
    if (!caught)
        caught = number;
    eventfd_write(cancel_fd, 1);
    errno = saved;
}

/* Only a second Ctrl-C is impatience: timeout(1) and systemd send their signal twice. */
static void on_signal(int number)
{
    if (caught == SIGINT && number == SIGINT)
        die_of(number);
    asb_cli_interrupt(number);
}

int asb_cli_catch_signals(void)
{
    if (cancel_fd >= 0)
        return cancel_fd;
    cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cancel_fd < 0)
        return asb_errno();

    const struct sigaction action = { .sa_handler = on_signal };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* respect nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, children could not be waited for */
    return cancel_fd;
}

int asb_cli_interrupted(void)
{
    return caught;
}

void asb_cli_reraise(void)
{
    if (!caught)
        return;
    fflush(stdout);
    asb_cgroup_step_back();
    die_of(caught);
}
