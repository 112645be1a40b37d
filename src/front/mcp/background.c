/* Commands that go on between tool calls. See background.h. */
#include "front/mcp/background.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "sandbox/capture.h"
#include "sandbox/result.h"

struct asb_mcp_background {
    asb_process *process;
    pthread_t thread;
    pthread_mutex_t lock; /* guards the rest */
    asb_capture unread[2];
    bool ended;
    asb_result *result; /* once it has ended; NULL if `failure` says why there is none */
    asb_error failure;
};

static void on_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    asb_mcp_background *self = userdata;
    pthread_mutex_lock(&self->lock);
    asb_capture_add(&self->unread[stream == ASB_STDERR], data, size);
    pthread_mutex_unlock(&self->lock);
}

static void *attend(void *userdata)
{
    asb_mcp_background *self = userdata;
    asb_process_wait(self->process, -1, &self->result, &self->failure);
    pthread_mutex_lock(&self->lock);
    self->ended = true;
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

int asb_mcp_background_start(asb_sandbox *sandbox, asb_job *job, asb_mcp_background **ret,
                             asb_error *err)
{
    ASB_AUTO_FREE asb_mcp_background *self = malloc(sizeof *self);
    if (!self)
        return asb_no_memory(err);
    *self = (asb_mcp_background){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .unread = { { .limit = ASB_MCP_SECTION_MAX }, { .limit = ASB_MCP_SECTION_MAX } },
    };
    asb_job_on_output(job, on_output, self);
    job->output_private = true;
    int r = asb_sandbox_start(sandbox, job, &self->process, err);
    if (r < 0)
        return r;
    r = -pthread_create(&self->thread, NULL, attend, self);
    if (r < 0) {
        asb_process_signal(self->process, SIGKILL, NULL);
        asb_process_free(self->process);
        return asb_fail_errno(err, r, "cannot watch the command");
    }
    *ret = ASB_TAKE(self, NULL);
    return 0;
}

void asb_mcp_background_wait(asb_mcp_background *command, bool for_output, double seconds,
                             int cancel_fd)
{
    const uint64_t deadline_ns = asb_deadline_ns((int64_t)(seconds * 1000));
    struct pollfd cancel = { cancel_fd, POLLIN, 0 };
    while (asb_now_ns() < deadline_ns) {
        pthread_mutex_lock(&command->lock);
        const bool wrote = command->unread[0].total > 0 || command->unread[1].total > 0;
        const bool done = command->ended || (for_output && wrote);
        pthread_mutex_unlock(&command->lock);
        if (done || poll(&cancel, 1, 10) > 0)
            return;
    }
}

void asb_mcp_background_stop(asb_mcp_background *command)
{
    asb_process_signal(command->process, SIGKILL, NULL);
    asb_mcp_background_wait(command, false, 10, -1);
}

static void take_unread(asb_capture *unread, const char *label, asb_mcp_reply *reply)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    reply->text_cut |= asb_capture_truncated(unread);
    asb_capture_finish(unread, &text);
    unread->total = 0;
    asb_mcp_add_section(reply, label, text.data, text.size);
}

bool asb_mcp_background_report(asb_mcp_background *command, asb_mcp_reply *reply)
{
    pthread_mutex_lock(&command->lock);
    take_unread(&command->unread[0], "stdout", reply);
    take_unread(&command->unread[1], "stderr", reply);
    const bool ended = command->ended;
    pthread_mutex_unlock(&command->lock);
    if (!ended) {
        asb_mcp_say(reply, "[running]");
        return false;
    }
    const asb_result *result = command->result;
    if (!result) {
        asb_mcp_add_error(reply, &command->failure);
        return true;
    }
    asb_mcp_say(reply, "[%s, exit code %d]", asb_status_name(result->status), result->exit_code);
    for (size_t i = 0; i < result->hints.count; i++)
        asb_mcp_say(reply, "Hint: %s", result->hints.items[i]);
    return true;
}

void asb_mcp_background_free(asb_mcp_background *command)
{
    if (!command)
        return;
    asb_process_signal(command->process, SIGKILL, NULL);
    pthread_join(command->thread, NULL);
    asb_process_free(command->process);
    asb_result_free(command->result);
    asb_capture_free(&command->unread[0]);
    asb_capture_free(&command->unread[1]);
    free(command);
}
