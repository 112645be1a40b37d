/* The guest's executable in mode "warm": the first byte on its stream says what to launch. */
#include "base/io.h"
#include "core/guest/kernel.h"
#include "core/guest/modes.h"
#include "runner/warm/launchers.h"
#include "runner/warm/protocol.h"

int guest_warm_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    kernel_close_all_but(-1);
    char role;
    int fds[ASB_FDS_MAX];
    int count = asb_receive_fds(STDIN_FILENO, &role, 1, fds);
    if (count == 1 && role == WARM_BE_TEMPLATE)
        return warm_launch_template(fds[0]);
    if (count == 1 + WARM_NS_COUNT && role == WARM_BE_JOB)
        return warm_launch_job(fds[0], fds + 1);
    return 1;
}
