/* A template's working life. This is also built into the object that Python loads. */
#include "core/slot/template.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "core/guest/child.h"
#include "core/guest/kernel.h"

enum { EXIT_NO_ORDER = 125, EXIT_NOT_STARTED = 127 };

/* What an interpreter's modules have asked for. The template itself must be able to wait. */
static struct sigaction jobs_sigchld;

static _Noreturn void fail(int report_fd, asb_start_step step, int error)
{
    const guest_child_report report = { step, error };
    asb_write_all(report_fd, &report, sizeof report);
    _exit(EXIT_NOT_STARTED);
}

static int receive_order(int order_fd, int ret_fds[ASB_FDS_MAX], asb_reader *ret)
{
    uint32_t size;
    if (asb_receive_fds(order_fd, &size, sizeof size, ret_fds) != SLOT_ORDER_FDS)
        return -EBADMSG;
    uint8_t *body = malloc(size);
    if (!body)
        return -ENOMEM;
    *ret = (asb_reader){ body, size, false };
    return asb_read_exact(order_fd, body, size);
}

static _Noreturn __attribute__((noinline)) void become_job(int order_fd, slot_run_fn *run)
{
    /* First: no job may hold the way to the template. */
    close(SLOT_TEMPLATE_FD);
    sigaction(SIGCHLD, &jobs_sigchld, NULL);
    /* Leaves the template's process group, through which kill(0) would reach the template. */
    if (setsid() < 0)
        _exit(EXIT_NO_ORDER);

    int fds[ASB_FDS_MAX];
    asb_reader order;
    if (receive_order(order_fd, fds, &order) < 0)
        _exit(EXIT_NO_ORDER);
    const int report_fd = fds[SLOT_ORDER_REPORT];
    const char *workdir = asb_get_str(&order);
    asb_exec exec;
    int r = asb_exec_read(&order, &exec);
    if (r < 0)
        fail(report_fd, ASB_STEP_CONFINE, r);

    for (int fd = 0; fd < SLOT_ORDER_REPORT; fd++)
        if (dup2(fds[fd], fd) < 0)
            fail(report_fd, ASB_STEP_CONFINE, asb_errno());
    if (chdir(workdir) < 0)
        fail(report_fd, ASB_STEP_CWD, asb_errno());
    if (*exec.cwd && chdir(exec.cwd) < 0)
        fail(report_fd, ASB_STEP_CWD, asb_errno());
    kernel_close_all_but(report_fd);
    run(&exec, report_fd);
    _exit(EXIT_NOT_STARTED);
}

void slot_template_execute(const asb_exec *exec, int report_fd)
{
    environ = exec->env.items;
    execvp(exec->argv.items[0], exec->argv.items);
    fail(report_fd, ASB_STEP_EXEC, asb_errno());
}

static _Noreturn __attribute__((noinline)) void fork_and_leave(int order_fd, slot_run_fn *run,
                                                               volatile int *ret_pid)
{
    /* The C library's own, so that libraries with threads or locks get to prepare. */
    const int pid = asb_checked(fork());
    if (pid == 0)
        become_job(order_fd, run);
    *ret_pid = pid;
    _exit(EXIT_SUCCESS);
}

#ifdef __aarch64__
/*
 * Here the vfork() of musl 1.2.3 is a plain fork(), which shares no memory. This one must be
 * inline: a child that returned from a function would overwrite its parent's frame.
 */
static inline __attribute__((always_inline)) pid_t inline_vfork(void)
{
    register long number __asm__("x8") = SYS_clone;
    register long flags_then_result __asm__("x0") = CLONE_VM | CLONE_VFORK | SIGCHLD;
    register long stack __asm__("x1") = 0;
    __asm__ volatile("svc 0" : "+r"(flags_then_result) : "r"(number), "r"(stack) : "memory");
    const pid_t result = (pid_t)flags_then_result;
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}
#define vfork inline_vfork
#endif

/*
 * Our children are born in the inner PID namespace, but only an orphan there passes to the guest.
 * So a go-between forks and exits. It shares our memory, which is safe because it has been reaped
 * before the guest learns the pid, and so before any job runs.
 * NOLINTBEGIN(*vfork,*Vfork)
 */
static __attribute__((noinline)) int fork_orphan(int order_fd, slot_run_fn *run)
{
    volatile int pid = -ECHILD;
    const pid_t go_between = vfork();
    if (go_between == 0)
        fork_and_leave(order_fd, run, &pid);
    if (go_between < 0)
        return asb_errno();
    if (waitpid(go_between, NULL, 0) < 0)
        return asb_errno();
    return pid;
}
/* NOLINTEND(*vfork,*Vfork) */

_Noreturn void slot_template_serve(slot_run_fn *run)
{
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &jobs_sigchld);
    /* Otherwise we would keep the first working directory in use after it has been replaced. */
    if (chdir("/") < 0)
        _exit(EXIT_FAILURE);
    for (;;) {
        char byte;
        int fds[ASB_FDS_MAX];
        if (asb_receive_fds(SLOT_TEMPLATE_FD, &byte, 1, fds) != 1)
            _exit(EXIT_SUCCESS);
        const int pid = fork_orphan(fds[0], run);
        close(fds[0]);
        send(SLOT_TEMPLATE_FD, &pid, sizeof pid, MSG_NOSIGNAL);
    }
}

/*
 * A process whose children go to another PID namespace can start no thread, and libraries start
 * threads as they are imported. So with `--preload`, setns() waits until now.
 */
int slot_template_finish(void)
{
    static struct sock_filter code[BPF_MAXINSNS];
    uint32_t size;
    int fds[ASB_FDS_MAX];
    if (asb_receive_fds(SLOT_TEMPLATE_FD, &size, sizeof size, fds) != 1)
        return -EBADMSG;
    ASB_AUTO_CLOSE int namespace_fd = fds[0];
    if (recv(SLOT_TEMPLATE_FD, code, sizeof code, 0) != (ssize_t)size)
        return -EBADMSG;

    if (setns(namespace_fd, CLONE_NEWPID) < 0)
        return asb_errno();
    int r = kernel_keep_capabilities(0);
    if (r < 0)
        return r;
    /* The jobs' own filter, which refuses setns(). */
    const struct sock_fprog program = { (unsigned short)(size / sizeof *code), code };
    return asb_checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0));
}
