/* Giving init a network namespace of its own, whose only interface is the loopback. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "core/guest/kernel.h"
#include "core/launcher/launch.h"

static int open_socket(void)
{
    return asb_checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

static int make_network(asb_error *err)
{
    if (unshare(CLONE_NEWNET) < 0)
        return launch_refuse(err, -errno, "create a network namespace");
    ASB_AUTO_CLOSE int socket_fd = open_socket();
    if (socket_fd < 0)
        return launch_refuse(err, socket_fd, "bring up the loopback interface");
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
    if (ioctl(socket_fd, SIOCSIFFLAGS, &loopback) < 0)
        return launch_refuse(err, -errno, "bring up the loopback interface");
    return 0;
}

/* In the helper. With CLONE_FILES its descriptors are init's, so exiting would close none. */
static int make_network_at(int namespace_fd)
{
    int r = make_network(NULL);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int socket_fd = open_socket();
    if (socket_fd < 0)
        return socket_fd;
    ASB_AUTO_CLOSE int made_fd = ioctl(socket_fd, SIOCGSKNS);
    if (made_fd < 0)
        return asb_errno();
    return asb_checked(dup3(made_fd, namespace_fd, O_CLOEXEC));
}

launch_network launch_network_start(int any_fd)
{
    launch_network network = LAUNCH_NO_HELPER;
    network.namespace_fd = fcntl(any_fd, F_DUPFD_CLOEXEC, 3);
    if (network.namespace_fd < 0)
        return network;
    network.pid = kernel_fork_with(CLONE_FILES);
    if (network.pid == 0)
        _exit(make_network_at(network.namespace_fd) < 0);
    return network;
}

static bool join_helper(const launch_network *network)
{
    int status;
    if (network->pid < 0)
        return false;
    if (waitpid(network->pid, &status, 0) != network->pid || status != 0)
        return false;
    return setns(network->namespace_fd, CLONE_NEWNET) == 0;
}

int launch_network_enter(launch_network *network, asb_error *err)
{
    const bool joined = join_helper(network);
    asb_closep(&network->namespace_fd);
    if (joined)
        return 0;
    return make_network(err);
}
