/* The caller's terminal while a program is on one. The program gets one of its own, never this one.
 */
#include "front/cli/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

static struct termios saved_mode;
static bool changed;
static int resize_fds[2] = { -1, -1 };

static struct winsize window_size(void)
{
    struct winsize size;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0) /* NOLINT: a plain system call */
            return size;
    return (struct winsize){ .ws_row = 24, .ws_col = 80 };
}

static void on_resize(int number)
{
    (void)number;
    int saved = errno;
    struct winsize size = window_size();
    ssize_t written = write(resize_fds[1], &size, sizeof size);
    (void)written; /* a full pipe costs only one resize */
    errno = saved;
}

int asb_terminal_attach(asb_job *job, const asb_policy *policy, bool raw, asb_error *err)
{
    const char *kind = getenv("TERM");
    if (!asb_strv_get_env(&policy->env, "TERM") && !asb_strv_get_env(&job->env, "TERM")) {
        int r = asb_job_set_env(job, "TERM", kind ? kind : "xterm", err);
        if (r < 0)
            return r;
    }
    if (pipe2(resize_fds, O_CLOEXEC | O_NONBLOCK) < 0)
        return asb_fail_errno(err, -errno, "cannot follow the terminal's size");
    sigaction(SIGWINCH, &(struct sigaction){ .sa_handler = on_resize, .sa_flags = SA_RESTART },
              NULL);
    struct winsize size = window_size();
    asb_job_set_tty(job, size.ws_row, size.ws_col);
    job->resize_fd = resize_fds[0];

    if (raw && tcgetattr(STDIN_FILENO, &saved_mode) == 0) {
        struct termios mode = saved_mode;
        cfmakeraw(&mode);
        changed = tcsetattr(STDIN_FILENO, TCSADRAIN, &mode) == 0;
    }
    return 0;
}

void asb_terminal_restore(void)
{
    /* Flushing drops answers to queries that the program made, which the shell would read next. */
    if (ASB_TAKE(changed, false))
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_mode);
}
