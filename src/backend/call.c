/* Runs an engine's command line and turns its failures into errors. */
#include "backend/call.h"

#include <poll.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"

enum { CALL_TIMEOUT_MS = 120000 };

static int start(asb_call *call, const char *const *argv, const asb_buf *input)
{
    ASB_AUTO_CLOSE int input_fd = input ? asb_memfd("input", input->data, input->size) : -1;
    if (input && input_fd < 0)
        return input_fd;
    if ((input && lseek(input_fd, 0, SEEK_SET) < 0) ||
        (call->out_fd = memfd_create("out", MFD_CLOEXEC)) < 0 ||
        (call->errors_fd = memfd_create("errors", MFD_CLOEXEC)) < 0)
        return asb_errno();
    const int fds[] = { input_fd, call->out_fd, call->errors_fd };
    return asb_spawn(&(asb_spawn_request){ .argv = argv, .fds = fds, .fd_count = ASB_COUNT(fds) },
                     &call->child);
}

asb_call asb_call_start(const char *const *argv, const asb_buf *input)
{
    asb_call call = {
        .program = argv[0], .verb = argv[1], .child = { 0, -1 }, .out_fd = -1, .errors_fd = -1
    };
    call.start_error = start(&call, argv, input);
    return call;
}

static int read_back(int fd, asb_buf *into)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? asb_errno() : asb_read_all(fd, 64 * ASB_MIB, into);
}

static int wait_for(asb_child *child, int cancel_fd)
{
    enum { STEP_MS = 20 }; /* for a kernel with no pidfds */
    const uint64_t deadline_ns = asb_deadline_ns(CALL_TIMEOUT_MS);
    int status;
    while ((status = asb_child_wait(child, 0)) == -ETIMEDOUT && asb_now_ns() < deadline_ns) {
        struct pollfd events[] = { { cancel_fd, POLLIN, 0 }, { child->pid_fd, POLLIN, 0 } };
        poll(events, ASB_COUNT(events), child->pid_fd < 0 ? STEP_MS : asb_timeout_ms(deadline_ns));
        if (events[0].revents)
            return -ECANCELED;
    }
    return status;
}

int asb_call_finish(asb_call *call, asb_error *err)
{
    return asb_call_await(call, -1, err);
}

int asb_call_await(asb_call *call, int cancel_fd, asb_error *err)
{
    if (call->start_error < 0)
        return asb_fail_errno(err, call->start_error, "cannot start %s", call->program);

    int status = wait_for(&call->child, cancel_fd);
    if (status == -ECANCELED)
        return asb_cancelled(err);
    if (status == -ETIMEDOUT)
        return asb_fail(err, status, "check that the engine is healthy",
                        "`%s %s` gave no answer in %d s", call->program, call->verb,
                        CALL_TIMEOUT_MS / 1000);
    int r = read_back(call->out_fd, &call->out);
    if (r >= 0)
        r = read_back(call->errors_fd, &call->errors);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot read the answer of %s", call->program);

    /* A host that reaps every child leaves us no status, and only the complaint to go by. */
    asb_complaint complaint = asb_complaint_in(asb_buf_str(&call->errors));
    if (status == 0 || (status == -ECHILD && !complaint.text[0]))
        return 0;
    return asb_fail(err, -EIO, NULL, "`%s %s` failed: %s", call->program, call->verb,
                    complaint.text[0] ? complaint.text : "it gave no reason");
}

void asb_call_free(asb_call *call)
{
    asb_child_finish(&call->child, 0);
    asb_closep(&call->out_fd);
    asb_closep(&call->errors_fd);
    asb_buf_free(&call->out);
    asb_buf_free(&call->errors);
}

int asb_call_run(const char *const *argv, const asb_buf *input, asb_error *err)
{
    ASB_AUTO_CALL asb_call call = asb_call_start(argv, input);
    return asb_call_finish(&call, err);
}
