/*
 * Starting a holder. It leaves its parent's session and streams before it opens anything, so that
 * `$(agent-sandbox box open NAME)` returns, and reports through a socket. If the parent goes before
 * the sandbox is ready, as on Ctrl-C, that socket hangs up and the holder gives up.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/path.h"
#include "core/policy/reach.h"
#include "front/cli/box/holder.h"
#include "front/cli/cli.h"
#include "sandbox/named/place.h"

enum { REPORT_FD = 3 };

typedef struct {
    bool is_last;
    asb_error outcome; /* with a code of 0 when the sandbox is ready */
    char notice[1024];
} report;

static void send_notice(void *userdata, const char *text)
{
    report message = { 0 };
    (void)userdata;
    snprintf(message.notice, sizeof message.notice, "%s", text);
    send(REPORT_FD, &message, sizeof message, MSG_NOSIGNAL);
}

static int send_outcome(const asb_error *outcome)
{
    const report message = { .is_last = true, .outcome = *outcome };
    return asb_checked(send(REPORT_FD, &message, sizeof message, MSG_NOSIGNAL));
}

static int leave_parent(int report_fd)
{
    if (setsid() < 0 || dup2(report_fd, REPORT_FD) < 0 || fcntl(REPORT_FD, F_SETFD, FD_CLOEXEC) < 0)
        return asb_errno();
    closefrom(REPORT_FD + 1);
    ASB_AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null_fd, fd) < 0)
            return asb_errno();
    return 0;
}

static int open_and_serve(const char *name, const asb_policy *policy, int claim_fd, asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    int r = asb_sandbox_open_cancellable(policy, REPORT_FD, &sandbox, err);
    if (r < 0)
        return r;
    const int stop_fd = asb_cli_catch_signals();
    if (stop_fd < 0)
        return asb_fail_errno(err, stop_fd, "cannot watch for signals");
    /* Or the folder that it was started in could not be unmounted. */
    if (chdir("/") < 0)
        return asb_fail_errno(err, -errno, "cannot leave the current folder");
    ASB_AUTO_CLOSE int listen_fd = asb_place_listen(claim_fd, err);
    if (listen_fd < 0)
        return listen_fd;
    if (send_outcome(&(asb_error){ 0 }) >= 0)
        asb_holder_serve(name, sandbox, listen_fd, stop_fd);
    return 0;
}

static int hold(const char *name, asb_policy *policy)
{
    asb_error err;
    asb_policy_on_notice(policy, send_notice, NULL);
    const int claim_fd = asb_place_claim(name, &err);
    int r = claim_fd;
    if (claim_fd >= 0) {
        r = open_and_serve(name, policy, claim_fd, &err);
        asb_place_release(name, claim_fd);
    }
    if (r < 0)
        send_outcome(&err);
    return r;
}

static int await_outcome(int report_fd, asb_error *err)
{
    report message;
    while (TEMP_FAILURE_RETRY(recv(report_fd, &message, sizeof message, 0)) == sizeof message) {
        if (!message.is_last)
            asb_cli_notice(NULL, message.notice);
        else if (message.outcome.code < 0)
            return asb_error_copy(err, &message.outcome);
        else
            return 0;
    }
    return asb_fail(err, -EPIPE, NULL, "the sandbox's holder ended before the sandbox was ready");
}

static int check(const char *name, const asb_policy *policy, asb_error *err)
{
    char folder[PATH_MAX];
    const char *log = policy->audit_log;

    int r = asb_place_check_name(name, err);
    if (r < 0)
        return r;
    if (log && (asb_skip_prefix(log, "/dev/std") || asb_path_within(log, "/dev/fd") ||
                asb_path_within(log, "/proc")))
        return asb_usage(err, "give --audit-log a file, journald or syslog",
                         "a named sandbox outlives this command, and so cannot log to '%s'", log);
    r = asb_place_prepare(folder, err);
    if (r < 0)
        return r;
    return asb_policy_refuse_reach(policy, "the folder of named sandboxes", folder, err);
}

int asb_holder_launch(const char *name, asb_policy *policy, asb_error *err)
{
    int r = check(name, policy, err);
    if (r < 0)
        return r;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_fail_errno(err, -errno, "cannot create a socket");
    ASB_AUTO_CLOSE int our_fd = pair[0];
    ASB_AUTO_CLOSE int holder_fd = pair[1];

    fflush(NULL);
    const pid_t pid = fork();
    if (pid < 0)
        return asb_fail_errno(err, -errno, "cannot start the sandbox's holder");
    if (pid == 0) {
        asb_closep(&our_fd);
        exit(leave_parent(holder_fd) < 0 || hold(name, policy) < 0);
    }
    asb_closep(&holder_fd);
    return await_outcome(our_fd, err);
}
