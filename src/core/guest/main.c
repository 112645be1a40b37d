/* The guest's executable. With no argument it is the guest, on its standard input and output. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "core/guest/guest.h"
#include "core/guest/modes.h"

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        int (*main)(int argc, char **argv);
    } modes[] = {
        { "launch", guest_launch_main },
        { "vm-host", guest_vm_host_main },
        { "gvisor-stage", guest_gvisor_stage_main },
        { "gvisor-seed", guest_gvisor_seed_main },
        { "scope-holder", guest_scope_holder_main },
    };
    prctl(PR_SET_NAME, "sandbox-guest", 0, 0, 0); /* from memory, it would be named by a number */
    /* Were one of these closed, a pipe could take its number and be overwritten in a child. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_RDONLY | O_CLOEXEC) != fd)
            return 1;
    if (argc > 0 && asb_streq(argv[0], "/init"))
        return guest_vm_init_main(argc - 1, argv + 1);
    if (argc < 2)
        guest_serve(&(guest_host){ .in_fd = STDIN_FILENO, .out_fd = STDOUT_FILENO });
    for (size_t i = 0; i < ASB_COUNT(modes); i++)
        if (asb_streq(argv[1], modes[i].name))
            return modes[i].main(argc - 2, argv + 2);
    fputs("This program is part of agent-sandbox, which starts it as needed.\n", stderr);
    return 2;
}
