/* The template's working life: one fork for each request, each confined in its own sandbox. */
#include "runner/warm/forker.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/affinity.h"
#include "base/io.h"
#include "core/guest/child.h"
#include "core/guest/kernel.h"
#include "runner/warm/interpreter.h"
#include "runner/warm/protocol.h"

enum { SIGNAL_MAX = 64, EXIT_NO_ORDER = 125, NR_CLONE3 = 435 };

/* As the kernel holds them, since libc hides those that it uses itself. All zeros is the default.
 */
static uint64_t signal_actions[SIGNAL_MAX + 1][4];

static void save_signal_actions(void)
{
    for (int number = 1; number <= SIGNAL_MAX; number++)
        syscall(SYS_rt_sigaction, number, NULL, signal_actions[number], sizeof(uint64_t));
}

/* Confinement resets them all, and no start of the interpreter follows to set its own again. */
static void restore_signal_actions(void)
{
    for (int number = 1; number <= SIGNAL_MAX; number++)
        if (signal_actions[number][0] != 0)
            syscall(SYS_rt_sigaction, number, signal_actions[number], NULL, sizeof(uint64_t));
}

static int receive_order(int order_fd, warm_order *order, int fds[WARM_ORDER_COUNT],
                         asb_buf *message, asb_setup *setup)
{
    int received[ASB_FDS_MAX];
    int count = asb_receive_fds(order_fd, order, sizeof *order, received);
    if (count < 0 || count != __builtin_popcount(order->present))
        return -EBADMSG;
    for (int i = 0, used = 0; i < WARM_ORDER_COUNT; i++)
        fds[i] = order->present & 1U << i ? received[used++] : -1;
    int r = warm_receive(order_fd, message);
    asb_reader in = { (const uint8_t *)message->data, message->size, false };
    return r < 0 ? r : asb_setup_read(&in, setup);
}

/* Makes this process what the guest's own fork would be. Entering gave it every capability. */
static int resemble_guest(const warm_order *order, const int *fds)
{
    for (int i = WARM_ORDER_NAMESPACES; i < WARM_ORDER_COUNT; i++)
        if (fds[i] >= 0 && setns(fds[i], 0) < 0)
            return asb_errno();
    if (syscall(SYS_setresgid, order->gid, order->gid, order->gid) < 0 ||
        syscall(SYS_setresuid, order->uid, order->uid, order->uid) < 0)
        return asb_errno();
    /* A change of user clears this, and there is no exec to set it again. */
    int r = asb_checked(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0));
    return r < 0 ? r : kernel_drop_bounding_set();
}

static void confine(const warm_order *order, const int *fds, const asb_setup *setup, bool in_cgroup)
{
    int r = setup->flags & ASB_SETUP_DROP_CAPS ? resemble_guest(order, fds) : -ENOTSUP;
    if (r < 0) {
        const guest_child_report report = { ASB_STEP_CONFINE, r };
        asb_write_all(fds[WARM_ORDER_REPORT], &report, sizeof report);
        _exit(EXIT_NO_ORDER);
    }
    guest_cgroup cgroup;
    guest_cgroup_init(&cgroup);
    for (int i = 0; i < GUEST_CG_FOLDER - GUEST_CG_JOIN; i++)
        cgroup.fds[GUEST_CG_JOIN + i] = fds[WARM_ORDER_CGROUPS + i];
    const guest_cpus cpus = { .first = setup->first_cpu, .allowed = order->allowed_cpus };
    const guest_child child = {
        .setup = setup,
        .exec = &(asb_exec){ .cwd = "" },
        .stdio_fds = { fds[WARM_ORDER_STDIO], fds[WARM_ORDER_STDIO + 1],
                       fds[WARM_ORDER_STDIO + 2] },
        .report_fd = fds[WARM_ORDER_REPORT],
        .cgroup = &cgroup,
        .cpus = &cpus,
        .tag_resource = order->tag_resource,
        .tag = order->tag,
    };
    guest_child_confine(&child, in_cgroup);
    close(child.report_fd);
    restore_signal_actions();
}

static _Noreturn __attribute__((noinline)) void become_job(const int *request, bool in_cgroup)
{
    close(WARM_SOCKET_FD);
    close(request[WARM_REQUEST_REPLY]);
    warm_order order;
    int fds[WARM_ORDER_COUNT];
    asb_buf message = { 0 };
    asb_setup setup;
    if (receive_order(request[WARM_REQUEST_ORDER], &order, fds, &message, &setup) < 0)
        _exit(EXIT_NO_ORDER);
    confine(&order, fds, &setup, in_cgroup);
    asb_interpreter_run(asb_strv_items(&setup.env));
}

/*
 * vfork() into a v2 cgroup. The child shares the stack, so the call must not be in a function that
 * it would return from, such as syscall().
 */
static inline __attribute__((always_inline)) long vfork_into_cgroup(int folder_fd)
{
    const uint64_t into_cgroup = 1ULL << 33, args[11] = {
        [0] = CLONE_VM | CLONE_VFORK | into_cgroup, [4] = SIGCHLD, [10] = (uint64_t)folder_fd
    };
#if defined(__x86_64__)
    long result = NR_CLONE3;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(args), "S"(sizeof args)
                     : "rcx", "r11", "memory");
#elif defined(__aarch64__)
    register long number __asm__("x8") = NR_CLONE3, size __asm__("x1") = sizeof args;
    register long result __asm__("x0") = (long)args;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(number), "r"(size) : "memory");
#else
    long result = args[0] ? -ENOSYS : -EINVAL;
#endif
    return result;
}

static _Noreturn __attribute__((noinline)) void fork_and_leave(const int *request, bool in_cgroup,
                                                               volatile int *ret_pid)
{
    /* The C library's own, so that libraries with threads or locks get to prepare. */
    int pid = asb_checked(fork());
    if (pid == 0)
        become_job(request, in_cgroup);
    *ret_pid = pid;
    _exit(0);
}

/*
 * Only the children of a process that enters a PID namespace are in it, and only an orphan passes
 * to the guest. So there are two go-betweens, which borrow our memory and so cost no copy of it.
 * NOLINTBEGIN(*vfork,*Vfork)
 */
static __attribute__((noinline)) int fork_orphan(const int *request)
{
    volatile int outcome = -ECHILD;
    int cgroup_fd = request[WARM_REQUEST_CGROUP];
    /* This is refused unless the cgroup is our user's. The fork then joins it later. */
    pid_t inside = cgroup_fd < 0 ? -1 : (pid_t)vfork_into_cgroup(cgroup_fd);
    if (inside == 0)
        fork_and_leave(request, true, &outcome);
    if (inside < 0 && (inside = vfork()) == 0)
        fork_and_leave(request, false, &outcome);
    return inside < 0 || waitpid(inside, NULL, 0) < 0 ? asb_errno() : outcome;
}

static int fork_into_sandbox(const int *request)
{
    volatile int outcome = -ECHILD;
    pid_t outside = vfork();
    if (outside == 0) {
        bool entered = setns(request[WARM_REQUEST_USER_NS], CLONE_NEWUSER) == 0 &&
                       setns(request[WARM_REQUEST_PID_NS], CLONE_NEWPID) == 0;
        outcome = entered ? fork_orphan(request) : asb_errno();
        _exit(0);
    }
    return outside < 0 || waitpid(outside, NULL, 0) < 0 ? asb_errno() : outcome;
}
/* NOLINTEND(*vfork,*Vfork) */

/* A fork of a large template takes milliseconds, so several copies take turns at the socket. */
static void start_copies(void)
{
    enum { COPIES_MAX = 16 };
    int wanted = (int)asb_allowed_cpus();
    for (int copies = 1; copies < ASB_MIN(wanted, COPIES_MAX); copies++) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
            return;
        }
    }
}

void warm_serve(void)
{
    save_signal_actions();
    /* Whatever a preloaded module asked for, we wait for our children and outlive a lost guest. */
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    start_copies();
    for (;;) {
        char byte;
        int request[ASB_FDS_MAX] = { [WARM_REQUEST_CGROUP] = -1 };
        int count = asb_receive_fds(WARM_SOCKET_FD, &byte, 1, request);
        if (count < 0 && count != -EBADMSG)
            _exit(0);
        if (count >= WARM_REQUEST_CGROUP) {
            int pid = fork_into_sandbox(request);
            asb_write_all(request[WARM_REQUEST_REPLY], &pid, sizeof pid);
        }
        while (count > 0)
            close(request[--count]);
    }
}
