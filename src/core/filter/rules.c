/*
 * What the filter allows. The kernel reads most arguments as 32 bits, so tests mask them: one that
 * compared all 64 could be dodged by setting the upper half.
 */
#include "core/filter/rules.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* clang-format off */
#define ALLOW ASB_RULE_ALLOW
#define MASKED(index, mask, value) { ASB_ARG_MASKED_EQ, index, mask, value }
#define IS(index, value) MASKED(index, 0xffffffff, (uint32_t)(value))
#define HAS(index, bits) MASKED(index, bits, bits)
#define NONZERO(index) { ASB_ARG_NE, index, 0, 0 }

#define NEW_TIME_NS 0x80 /* only for unshare; clone keeps its exit signal there */
#define NEW_NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | \
                        CLONE_NEWUTS | CLONE_NEWCGROUP)

/*
 * An allow-list cannot say "every ioctl but these three", so it names all the others: requests that
 * differ from 0x54xx in one of bits 6 to 31, and the gaps between the three in bits 0 to 5.
 */
#define IOCTL_BIT(bit) { "ioctl", ALLOW, { MASKED(1, 1U << (bit), ~0x5400U & 1U << (bit)) } }
#define IOCTL_BITS(bit) IOCTL_BIT(bit), IOCTL_BIT((bit) + 1)
#define IOCTL_LOW(mask, value) { "ioctl", ALLOW, { MASKED(1, mask, value) } }
_Static_assert(TIOCSTI == 0x5412 && TIOCLINUX == 0x541c && TIOCSETD == 0x5423, "the gaps move");

static const asb_rule allow_list[] = {
    /* Files */
    { "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek open openat "
      "openat2 creat close close_range dup dup2 dup3 pipe pipe2 fcntl flock fsync fdatasync sync "
      "syncfs sync_file_range truncate ftruncate fallocate fadvise64 readahead sendfile splice tee "
      "copy_file_range stat fstat lstat newfstatat statx statfs fstatfs access faccessat "
      "faccessat2 getdents getdents64 getcwd chdir fchdir rename renameat renameat2 mkdir mkdirat "
      "rmdir link linkat unlink unlinkat symlink symlinkat readlink readlinkat chmod fchmod "
      "fchmodat chown fchown lchown fchownat umask utime utimes utimensat futimesat mknod mknodat "
      "getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr "
      "removexattr lremovexattr fremovexattr inotify_init inotify_init1 inotify_add_watch "
      "inotify_rm_watch memfd_create", ALLOW },
    /* Memory */
    { "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
      "munlockall membarrier pkey_alloc pkey_free pkey_mprotect map_shadow_stack", ALLOW },
    /* Processes and threads */
    { "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp "
      "setpgid getsid setsid set_tid_address set_robust_list rseq futex futex_waitv arch_prctl "
      "prctl getrlimit setrlimit prlimit64 getrusage times getpriority ioprio_get "
      "ioprio_set sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
      "sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
      "sched_get_priority_min sched_rr_get_interval getcpu pidfd_open restart_syscall uname sysinfo "
      "getrandom", ALLOW },
    /* Identity, and giving up more. With no capability, none of these can gain anything. */
    { "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
      "setresuid setresgid setfsuid setfsgid setgroups capget capset seccomp "
      "landlock_create_ruleset landlock_add_rule landlock_restrict_self", ALLOW },
    /* Signals, time and waiting */
    { "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
      "rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo rt_sigsuspend sigaltstack signalfd "
      "signalfd4 pause alarm getitimer setitimer nanosleep clock_nanosleep clock_gettime "
      "clock_getres gettimeofday time timer_create timer_settime timer_gettime timer_getoverrun "
      "timer_delete timerfd_create timerfd_settime timerfd_gettime eventfd eventfd2 poll ppoll "
      "select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2",
      ALLOW },
    /* IPC, within the sandbox's own namespace */
    { "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
      "mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr", ALLOW },
    /* Sockets. Other families and protocols are where the kernel's least-used code lives. */
    { "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
      "sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg", ALLOW },
    { "socket socketpair", ALLOW, { IS(0, AF_UNIX) } },
    { "socket", ALLOW, { IS(0, AF_INET), MASKED(1, 0xf, SOCK_STREAM), IS(2, 0) } },
    { "socket", ALLOW, { IS(0, AF_INET), MASKED(1, 0xf, SOCK_DGRAM), IS(2, 0) } },
    { "socket", ALLOW, { IS(0, AF_INET), IS(2, IPPROTO_TCP) } },
    { "socket", ALLOW, { IS(0, AF_INET), IS(2, IPPROTO_UDP) } },
    { "socket", ALLOW, { IS(0, AF_INET6), MASKED(1, 0xf, SOCK_STREAM), IS(2, 0) } },
    { "socket", ALLOW, { IS(0, AF_INET6), MASKED(1, 0xf, SOCK_DGRAM), IS(2, 0) } },
    { "socket", ALLOW, { IS(0, AF_INET6), IS(2, IPPROTO_TCP) } },
    { "socket", ALLOW, { IS(0, AF_INET6), IS(2, IPPROTO_UDP) } },
    { "socket", ALLOW, { IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE) } },

    /* No new namespaces. clone3 hides its flags in memory, so it gets ENOSYS and libc uses clone. */
    { "clone", ALLOW, { MASKED(0, NEW_NAMESPACES, 0) } },
    { "unshare", ALLOW, { MASKED(0, NEW_NAMESPACES | NEW_TIME_NS, 0) } },
    { "clone unshare", EPERM, { HAS(0, CLONE_NEWUSER) } },

    /* No nice value below 0. Linux would refuse it anyway, but gVisor does not. */
    { "setpriority", ALLOW, { MASKED(2, 0x80000000, 0) } },
    { "setpriority", EACCES, { HAS(2, 0x80000000) } },

    /* Asking for the personality, or setting the plain one with or without address randomisation */
    { "personality", ALLOW, { IS(0, 0xffffffff) } },
    { "personality", ALLOW, { MASKED(0, 0xffffffff & ~0x40000U, 0) } },

    /* No typing into a terminal, and no loading of line disciplines. */
    { "ioctl", EPERM, { IS(1, TIOCSTI) } },
    IOCTL_LOW(0x30, 0x00), IOCTL_LOW(0x3e, 0x10), IOCTL_LOW(0x3f, 0x13), IOCTL_LOW(0x3c, 0x14),
    IOCTL_LOW(0x3c, 0x18), IOCTL_LOW(0x3f, 0x1d), IOCTL_LOW(0x3e, 0x1e), IOCTL_LOW(0x3e, 0x20),
    IOCTL_LOW(0x3f, 0x22), IOCTL_LOW(0x3c, 0x24), IOCTL_LOW(0x38, 0x28), IOCTL_LOW(0x30, 0x30),
    IOCTL_BITS(6), IOCTL_BITS(8), IOCTL_BITS(10), IOCTL_BITS(12), IOCTL_BITS(14), IOCTL_BITS(16),
    IOCTL_BITS(18), IOCTL_BITS(20), IOCTL_BITS(22), IOCTL_BITS(24), IOCTL_BITS(26), IOCTL_BITS(28),
    IOCTL_BITS(30),

    /* Refused like the rest, but with the answer that programs expect from a lack of privilege. */
    { "mount umount2 pivot_root chroot setns ptrace process_vm_readv process_vm_writev bpf "
      "perf_event_open userfaultfd add_key request_key keyctl syslog sethostname", EPERM },
};

/* IOPRIO_WHO_USER */
enum { IO_USER = 3 };

static const asb_rule guard[] = {
    { "kill tkill rt_sigqueueinfo", EPERM, { IS(0, 1), NONZERO(1) } },
    { "tgkill rt_tgsigqueueinfo pidfd_open prlimit64 sched_setaffinity sched_setparam "
      "sched_setscheduler sched_setattr", EPERM, { IS(0, 1) } },
    { "setpriority ioprio_set", EPERM, { IS(1, 1) } },
    { "setpriority", EPERM, { IS(0, PRIO_USER) } },
    { "ioprio_set", EPERM, { IS(0, IO_USER) } },
    /* A descriptor can be made to send its owner any signal. */
    { "fcntl", EPERM, { IS(1, F_SETSIG), IS(2, SIGKILL) } },
    { "fcntl", EPERM, { IS(1, F_SETSIG), IS(2, SIGSTOP) } },
    /* The core limit is 1, which alone keeps the host's dump handler away. `ulimit -c 0` is ordinary. */
    { "setrlimit", 0, { IS(0, RLIMIT_CORE) } },
    { "prlimit64", 0, { MASKED(0, UINT64_MAX, 0), IS(1, RLIMIT_CORE), NONZERO(2) } },
    { "prlimit64", EPERM, { NONZERO(0), IS(1, RLIMIT_CORE), NONZERO(2) } },
    /* The guest knows a command's processes by one of these two limits: see guest/processes.c. */
    { "setrlimit", EPERM, { IS(0, RLIMIT_LOCKS) } },
    { "setrlimit", EPERM, { IS(0, RLIMIT_RSS) } },
    { "prlimit64", EPERM, { IS(1, RLIMIT_LOCKS), NONZERO(2) } },
    { "prlimit64", EPERM, { IS(1, RLIMIT_RSS), NONZERO(2) } },
};

/* A signal to the guest only ends the slot, and its capabilities guard its scheduling. */
static const asb_rule slot_guard[] = {
    { "prlimit64", EPERM, { IS(0, 2) } },
};

static const asb_rule self_only[] = {
    { "prlimit64", EPERM, { NONZERO(0), NONZERO(2) } },
    { "sched_setaffinity sched_setparam sched_setscheduler sched_setattr", EPERM, { NONZERO(0) } },
    { "setpriority ioprio_set", EPERM, { NONZERO(1) } },
    { "setpriority", EPERM, { IS(0, PRIO_USER) } },
    { "ioprio_set", EPERM, { IS(0, IO_USER) } },
};

/* open() ignores its mode unless it creates, and callers then leave rubbish in it. */
#define TMPFILE_BIT (O_TMPFILE & ~O_DIRECTORY)
#define NO_MODE_BIT(bit)                                                                           \
    { "chmod fchmod creat mknod", EPERM, { HAS(1, bit) } },                                        \
    { "fchmodat fchmodat2 mknodat", EPERM, { HAS(2, bit) } },                                      \
    { "open", EPERM, { HAS(1, O_CREAT), HAS(2, bit) } },                                           \
    { "open", EPERM, { HAS(1, TMPFILE_BIT), HAS(2, bit) } },                                       \
    { "openat", EPERM, { HAS(2, O_CREAT), HAS(3, bit) } },                                         \
    { "openat", EPERM, { HAS(2, TMPFILE_BIT), HAS(3, bit) } }

static const asb_rule no_setid[] = {
    NO_MODE_BIT(S_ISUID),
    NO_MODE_BIT(S_ISGID),
    { "openat2 io_uring_setup", ENOSYS }, /* their modes are in memory, out of a filter's sight */
};

static const asb_rule no_hidden_memory[] = {
    { "memfd_create shmget semget msgget mq_open", ENOSYS },
    { "fcntl", EPERM, { IS(1, F_SETPIPE_SZ) } },
    { "setsockopt", 0, { IS(1, SOL_SOCKET), IS(2, SO_SNDBUF) } },
    { "setsockopt", 0, { IS(1, SOL_SOCKET), IS(2, SO_RCVBUF) } },
};

/* It appears to work, because OpenMP and pthread_create() treat a refusal as fatal. */
static const asb_rule keep_cpus[] = {
    { "sched_setaffinity", 0 },
};

static const asb_rule no_inet[] = {
    { "socket", EACCES, { IS(0, AF_INET) } },
    { "socket", EACCES, { IS(0, AF_INET6) } },
    { "socket", EACCES, { IS(0, AF_PACKET) } },
    { "socket", EACCES, { IS(0, AF_NETLINK) } },
    { "io_uring_setup", ENOSYS },
};

static const asb_rule no_host_ipc[] = {
    { "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
      "mq_unlink inotify_init inotify_init1 fanotify_init", ENOSYS },
    { "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", ENOTSUP },
};

static const asb_rule no_unix[] = {
    { "socket", EACCES, { IS(0, AF_UNIX) } },
    /* One of a datagram pair can still send to any address. Unix sockets take RAW for DGRAM. */
    { "socketpair", EACCES, { MASKED(1, 0xe, SOCK_DGRAM) } },
};

/* The C library's posix_fallocate() then writes. The ioctls are FS_IOC_RESVSP, its 64-bit twin and
 * FS_IOC_ZERO_RANGE, which reach the same code. */
static const asb_rule no_reserving[] = {
    { "fallocate", EOPNOTSUPP, { MASKED(1, FALLOC_FL_PUNCH_HOLE, 0) } },
    { "ioctl", EOPNOTSUPP, { IS(1, 0x40305828) } },
    { "ioctl", EOPNOTSUPP, { IS(1, 0x4030582a) } },
    { "ioctl", EOPNOTSUPP, { IS(1, 0x40305839) } },
};

/* With one id mapped each of these gives EINVAL, which dpkg, tar and su treat as fatal. */
static const asb_rule one_user[] = {
    { "chown fchown lchown fchownat setgroups setuid setgid setreuid setregid setresuid setresgid",
      0 },
    /* useradd gives up on any answer but that of a kernel with no audit. */
    { "socket", EPROTONOSUPPORT, { IS(0, AF_NETLINK), IS(2, NETLINK_AUDIT) } },
};

#define RULES(otherwise, rules) { otherwise, rules, ASB_COUNT(rules) }

const asb_rule_set asb_filter_rules[ASB_FILTER_COUNT] = {
    [ASB_FILTER_GUARD] = RULES(ALLOW, guard),
    [ASB_FILTER_SLOT_GUARD] = RULES(ALLOW, slot_guard),
    [ASB_FILTER_SELF_ONLY] = RULES(ALLOW, self_only),
    [ASB_FILTER_NO_SETID] = RULES(ALLOW, no_setid),
    [ASB_FILTER_NO_HIDDEN_MEMORY] = RULES(ALLOW, no_hidden_memory),
    [ASB_FILTER_KEEP_CPUS] = RULES(ALLOW, keep_cpus),
    [ASB_FILTER_NO_INET] = RULES(ALLOW, no_inet),
    [ASB_FILTER_NO_HOST_IPC] = RULES(ALLOW, no_host_ipc),
    [ASB_FILTER_NO_UNIX] = RULES(ALLOW, no_unix),
    [ASB_FILTER_NO_RESERVING] = RULES(ALLOW, no_reserving),
    [ASB_FILTER_ONE_USER] = RULES(ALLOW, one_user),
    [ASB_FILTER_ALLOW_LIST] = RULES(ENOSYS, allow_list),
};
/* clang-format on */
