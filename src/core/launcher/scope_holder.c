/* The process that keeps a systemd scope in being for as long as the library's host lives. */
#include <poll.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "core/guest/modes.h"

static int hold(int host_pidfd)
{
    const uint32_t self = (uint32_t)getpid();
    if (asb_write_all(STDOUT_FILENO, &self, sizeof self) < 0)
        return EXIT_FAILURE;
    char stay;
    if (asb_read_exact(STDIN_FILENO, &stay, 1) < 0)
        return EXIT_FAILURE;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    struct pollfd host = { host_pidfd, POLLIN, 0 };
    while (poll(&host, 1, -1) < 0 && errno == EINTR)
        continue;
    return EXIT_SUCCESS;
}

int guest_scope_holder_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    const int host_pidfd = (int)syscall(SYS_pidfd_open, getppid(), 0);
    if (host_pidfd < 0)
        return EXIT_FAILURE;
    if (chdir("/") < 0)
        return EXIT_FAILURE;
    /* As an orphan, so that the host has no lasting child to wait for. */
    const pid_t orphan = fork();
    if (orphan < 0)
        return EXIT_FAILURE;
    if (orphan > 0)
        return EXIT_SUCCESS;
    return hold(host_pidfd);
}
