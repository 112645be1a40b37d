/* System calls that the C library does not wrap. */
#include "core/guest/kernel.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/path.h"

/* The same on every architecture, but absent from older headers. */
enum { NR_CLONE3 = 435, NR_CLOSE_RANGE = 436 };

enum { CAPABILITY_BITS = 64 };

int kernel_fork_with(unsigned long namespaces)
{
    return asb_checked(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0));
}

int kernel_fork_into_cgroup(int folder_fd)
{
    const struct {
        uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid,
            set_tid_size, cgroup;
    } args = { .flags = 1ULL << 33 /* CLONE_INTO_CGROUP */,
               .exit_signal = SIGCHLD,
               .cgroup = (uint64_t)folder_fd };
    return asb_checked(syscall(NR_CLONE3, &args, sizeof args));
}

/* Leaves in `kept` those of them that we hold, which become the permitted and effective sets. */
static int set_capabilities(uint64_t *kept, bool inheritable)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct sets[2] = { { 0 } };
    if (*kept != 0 && syscall(SYS_capget, &header, sets) < 0)
        return asb_errno();
    *kept &= (uint64_t)sets[1].permitted << 32 | sets[0].permitted;
    for (size_t half = 0; half < ASB_COUNT(sets); half++) {
        const uint32_t bits = (uint32_t)(*kept >> 32 * half);
        sets[half] = (struct __user_cap_data_struct){ .effective = bits, .permitted = bits };
        if (inheritable)
            sets[half].inheritable = bits;
    }
    return asb_checked(syscall(SYS_capset, &header, sets));
}

int kernel_keep_capabilities(uint64_t kept)
{
    return set_capabilities(&kept, false);
}

int kernel_pass_on_capabilities(uint64_t kept)
{
    int r = set_capabilities(&kept, true);
    if (r < 0)
        return r;
    /* The ambient set is what a user other than root keeps. A failure leaves it with fewer. */
    for (int capability = 0; capability < CAPABILITY_BITS; capability++)
        if (kept >> capability & 1)
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
    return 0;
}

int kernel_use_capability(int capability, bool in_use)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct sets[2] = { { 0 } };
    if (syscall(SYS_capget, &header, sets) < 0)
        return asb_errno();
    sets[CAP_TO_INDEX(capability)].effective &= ~CAP_TO_MASK(capability);
    if (in_use)
        sets[CAP_TO_INDEX(capability)].effective |= CAP_TO_MASK(capability);
    return asb_checked(syscall(SYS_capset, &header, sets));
}

int kernel_bound_capabilities(uint64_t kept)
{
    for (int capability = 0; capability < CAPABILITY_BITS; capability++) {
        if (kept >> capability & 1)
            continue;
        if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
            continue;
        if (errno == EINVAL && capability > 0) /* past the last that this kernel knows */
            return 0;
        return asb_errno();
    }
    return 0;
}

void kernel_wake_promptly(void)
{
    const struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } wish = { .size = sizeof wish,
               .flags = 1 /* SCHED_FLAG_RESET_ON_FORK: commands get the usual slice */,
               .nice = getpriority(PRIO_PROCESS, 0),
               .runtime_ns = 100000 };
    if (syscall(SYS_sched_getscheduler, 0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &wish, 0);
}

int kernel_peek(int dir_fd, const char *name, uint32_t *ret_mode, uint64_t *ret_inode)
{
    enum { DONT_SYNC = 0x4000, TYPE_AND_INODE = 0x101 };
    struct { /* struct statx */
        uint32_t head[7];
        uint16_t mode, spare;
        uint64_t inode, rest[27];
    } info = { 0 };
    int r = asb_checked(syscall(SYS_statx, dir_fd, name, DONT_SYNC, TYPE_AND_INODE, &info));
    if (r == 0) {
        *ret_mode = info.mode;
        *ret_inode = info.inode;
    }
    return r;
}

int kernel_open_without_links(const char *path)
{
    return asb_open_resolving(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
}

static int close_listed(void *kept_fd, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    int fd = (int)strtol(name, NULL, 10);
    if (fd > 2 && fd != dir_fd && fd != *(int *)kept_fd)
        close(fd);
    return 0;
}

static bool close_by_range(int kept_fd)
{
    if (kept_fd > 3 && syscall(NR_CLOSE_RANGE, 3, kept_fd - 1, 0) < 0)
        return false;
    return syscall(NR_CLOSE_RANGE, ASB_MAX(kept_fd, 2) + 1, ~0U, 0) == 0;
}

static bool close_by_listing(int kept_fd)
{
    ASB_AUTO_CLOSE int dir_fd = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return false;
    return asb_each_entry(dir_fd, close_listed, &kept_fd) == 0;
}

/* close_range() came with Linux 5.9, and an engine's filter may refuse it. */
void kernel_close_all_but(int kept_fd)
{
    if (close_by_range(kept_fd) || close_by_listing(kept_fd))
        return;
    for (int fd = 3; fd < 4096; fd++)
        if (fd != kept_fd)
            close(fd);
}
