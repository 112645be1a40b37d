/* The process that keeps a systemd scope in being for as long as the library's host lives. */
#include <poll.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "core/guest/modes.h"

int guest_scope_holder_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    struct pollfd host = { (int)syscall(SYS_pidfd_open, getppid(), 0), POLLIN, 0 };
    if (host.fd < 0 || chdir("/") < 0)
        return 1;
    /* As an orphan, so that the host has no lasting child to wait for. */
    pid_t orphan = fork();
    if (orphan != 0)
        return orphan < 0;

    uint32_t self = (uint32_t)getpid();
    char stay;
    if (asb_write_all(STDOUT_FILENO, &self, sizeof self) < 0 ||
        asb_read_exact(STDIN_FILENO, &stay, 1) < 0)
        return 1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    while (poll(&host, 1, -1) < 0 && errno == EINTR)
        continue;
    return 0;
}
