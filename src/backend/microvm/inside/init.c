/*
 * The init of a microVM. It makes the machine look like an ordinary cgroup v2 host that has the
 * sandbox's folders, and starts the native launcher with the virtio port as its stream. When
 * anything fails, it says what on the console and ends the machine.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backend/microvm/machine.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "core/guest/modes.h"

#define SHARE_OPTIONS "trans=virtio,version=9p2000.L,access=any,msize=512000,"

static _Noreturn void end_machine(void)
{
    reboot(RB_AUTOBOOT);
    _exit(1);
}

/* Ends the machine unless `result` is that of a call that succeeded. */
static int must(long result, const char *action, const char *subject)
{
    if (result >= 0)
        return (int)result;
    dprintf(STDERR_FILENO, ASB_VM_LOG_PREFIX "cannot %s %s: %s\n", action, subject,
            strerror(errno));
    end_machine();
}

static void load_modules(void)
{
    for (unsigned index = 0;; index++) {
        char name[32];
        snprintf(name, sizeof name, "/" ASB_VM_MODULE_FORMAT, index);
        ASB_AUTO_CLOSE int fd = open(name, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return;
        must(syscall(SYS_finit_module, fd, "", 0), "load", name);
    }
}

/* The kernel refuses pivot_root, which the launcher needs, from the initramfs itself. */
static void leave_initramfs(void)
{
    must(mkdir("/new", 0755), "create", "a root");
    must(mount("tmpfs", "/new", "tmpfs", 0, "mode=755"), "mount", "a root");
    must(chdir("/new"), "enter", "the root");
    must(mount(".", "/", NULL, MS_MOVE, NULL), "move", "the root");
    must(chroot("."), "enter", "the root");
}

static void mount_all(void)
{
    static const struct {
        const char *source, *target, *type, *options;
        unsigned long flags;
    } mounts[] = {
        { "devtmpfs", "/dev", "devtmpfs" },
        { "tmpfs", "/tmp", "tmpfs" },
        { "proc", "/proc", "proc" },
        { "sysfs", "/sys", "sysfs" },
        { "cgroup2", "/sys/fs/cgroup", "cgroup2", "nsdelegate" },
        { ASB_VM_SHARE_CACHED, "/" ASB_VM_SHARE_CACHED, "9p", SHARE_OPTIONS "cache=loose",
          MS_RDONLY },
        { ASB_VM_SHARE_LIVE, "/" ASB_VM_SHARE_LIVE, "9p", SHARE_OPTIONS "cache=mmap" },
    };
    for (size_t i = 0; i < ASB_COUNT(mounts); i++) {
        mkdir(mounts[i].target, 0755);
        must(mount(mounts[i].source, mounts[i].target, mounts[i].type, mounts[i].flags,
                   mounts[i].options),
             "mount", mounts[i].target);
    }
}

static void tune_kernel(void)
{
    static const char *const settings[][2] = {
        { "/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids +cpu" },
        /* Runtimes reserve far more than this small machine has. The cgroup limits what is used. */
        { "/proc/sys/vm/overcommit_memory", "1" },
    };
    for (size_t i = 0; i < ASB_COUNT(settings); i++) {
        errno = -asb_write_text(AT_FDCWD, settings[i][0], "%s", settings[i][1]);
        must(-errno, "write to", settings[i][0]);
    }
    /* The kernel's own default is too low to be the ceiling of every policy. */
    const struct rlimit files = { 1 << 20, 1 << 20 };
    must(setrlimit(RLIMIT_NOFILE, &files), "raise", "the limit on open files");
}

static int open_if_port(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    int *ret_fd = userdata;
    if (asb_skip_prefix(name, "vport"))
        *ret_fd = openat(dir_fd, name, O_RDWR | O_CLOEXEC);
    return *ret_fd >= 0;
}

/* The driver hears of the port some time after it loads, and of the host's end later still. */
static int open_port(void)
{
    int fd = -1;
    for (uint64_t deadline_ns = asb_deadline_ns(20000); asb_now_ns() < deadline_ns; usleep(1000)) {
        ASB_AUTO_CLOSE int dir_fd =
            must(open("/dev", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open", "/dev");
        if (fd < 0)
            asb_each_entry(dir_fd, open_if_port, &fd);
        struct pollfd port = { fd, POLLIN, 0 };
        if (poll(&port, 1, 0) > 0 && port.revents == POLLIN)
            return fd;
    }
    errno = ENODEV;
    return must(-1, "open", "the virtio port");
}

int guest_vm_init_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    /* On any other machine, what follows would wreck it. */
    if (getpid() != 1 || access("/init", X_OK) < 0 || access("/proc/self", F_OK) == 0)
        return 1;
    load_modules();
    leave_initramfs();
    mount_all();
    tune_kernel();
    int port_fd = open_port();

    pid_t launcher = must(fork(), "start", "the launcher");
    if (launcher == 0) {
        must(dup2(port_fd, STDIN_FILENO), "pass on", "the virtio port");
        must(dup2(port_fd, STDOUT_FILENO), "pass on", "the virtio port");
        _exit(guest_launch_main(0, NULL));
    }
    for (pid_t ended = 0; ended != launcher && ended >= 0;)
        ended = wait(NULL);
    /* Normally the host has ended us by now. If not, the launcher's last words are on their way. */
    sleep(1);
    end_machine();
}
