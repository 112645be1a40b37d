/*
 * The launcher of the native sandbox that QEMU runs in. It differs from the ordinary one
 * in one thing. Its descriptor 3 is a socket, the stream of the sandbox inside the machine,
 * and the command that is started with ASB_EXEC_BY_HOST gets that socket as its input.
 */
#include <sys/socket.h>

#include "base/io.h"
#include "core/guest/child.h"
#include "core/guest/kernel.h"
#include "core/guest/modes.h"
#include "core/launcher/launch.h"

enum { STREAM_FD = 3 };

static int spawn_with_stream(void *context, const guest_child *child, pid_t *ret)
{
    int fds[ASB_FDS_MAX];
    char byte;
    ASB_AUTO_CLOSE int stream_fd =
        asb_receive_fds(*(int *)context, &byte, 1, fds) == 1 ? fds[0] : -EBADF;
    guest_child qemu = *child;
    qemu.stdio_fds[STDIN_FILENO] = stream_fd;
    *ret = stream_fd < 0 ? stream_fd : guest_child_spawn(&qemu);
    return ASB_MIN(*ret, 0);
}

/*
 * The stream waits in a socket's queue and not in a descriptor, which the launcher's processes
 * would inherit. So QEMU alone has it in the end, and it closes when QEMU ends.
 */
static int park_stream(void)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    int r = asb_send_fds(pair[1], "", 1, &(int){ STREAM_FD }, 1);
    kernel_close_all_but(pair[0]);
    return r < 0 ? r : pair[0];
}

int guest_vm_host_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    int parked_fd = park_stream();
    if (parked_fd < 0)
        return 1;
    asb_plan plan;
    return launch_run(&(guest_host){ .context = &parked_fd, .spawn_by_host = spawn_with_stream },
                      &plan);
}
