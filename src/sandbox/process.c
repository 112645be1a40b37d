/* Driving one command: its input, its output, and the host's own deadline for it. */
#include "sandbox/process.h"

#include <endian.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "core/wire/patience.h"

enum { WATCH_STDIN, WATCH_RESIZE, WATCH_CANCEL };

/* No stream backs up on less, so the guest's deadline cannot have moved. */
static const uint64_t least_flood_bytes = 128 * ASB_KIB;

static void postpone(asb_process *process, uint64_t by_ns)
{
    if (process->deadline_ns != ASB_NEVER)
        process->deadline_ns += by_ns;
}

static bool take_output(asb_process *process, asb_frame *frame)
{
    asb_capture *capture = &process->captures[frame->type == ASB_F_STDERR];
    uint64_t before = capture->total;
    asb_capture_add(capture, frame->body.at, frame->body.left);
    /* The stream itself may be the slow reader, and only the guest sees those waits. */
    if (capture->total > least_flood_bytes && !ASB_TAKE(process->flooded, true))
        postpone(process, asb_slow_reader_allowance_ns(process->wall_ms));
    /* One byte past the cap is let through, for pass_on() to know that there was more. */
    if (process->stream_capped) {
        const uint64_t room = capture->limit + 1 - ASB_MIN(before, capture->limit + 1);
        frame->body.left = (size_t)ASB_MIN(frame->body.left, room);
    }
    bool streamed = process->on_output && frame->body.left > 0;
    if (streamed && process->stalled_ns == 0)
        process->stalled_ns = asb_now_ns();
    return streamed;
}

static void take_end(asb_process *process, asb_reader *body)
{
    uint32_t code = asb_get_u32(body);
    bool never_forked = code > 0 && body->left == 0;
    process->error =
        code > ASB_ERRNO_MAX || (!never_forked && asb_exit_read(body, &process->exit) < 0)
            ? -EBADMSG
            : -(int)code;
    process->over = true;
}

static bool filter(void *owner, asb_frame *frame)
{
    asb_process *process = owner;
    if (frame->type == ASB_F_DATA || frame->type == ASB_F_STDERR)
        return take_output(process, frame);
    if (frame->type == ASB_F_STARTED)
        process->pid = (int)(asb_get_u32(&frame->body) & INT32_MAX);
    else if (frame->type == ASB_F_LAP)
        process->lap_ended = asb_exit_read(&frame->body, &process->lap) >= 0;
    else if (frame->type == ASB_F_END)
        take_end(process, &frame->body);
    return false;
}

static void tell(asb_process *process, asb_frame_type type, const void *body, size_t size)
{
    asb_session_send(process->channel->session, process->channel->id, type, body, size);
}

static void feed_input(asb_process *process, bool readable)
{
    asb_channel *channel = process->channel;
    asb_buf *input = &process->input;
    if (process->input_at < input->size)
        process->input_at += asb_channel_offer(channel, input->data + process->input_at,
                                               input->size - process->input_at);
    size_t room = asb_channel_room(channel);
    if (readable && room > 0) {
        char chunk[65536];
        ssize_t got = read(process->stdin_fd, chunk, ASB_MIN(room, sizeof chunk));
        if (got > 0)
            asb_channel_offer(channel, chunk, (size_t)got);
        else if (got == 0 || (errno != EAGAIN && errno != EINTR))
            process->stdin_fd = -1;
    }
    if (process->input_at == input->size && process->stdin_fd < 0 && !process->stdin_open &&
        !ASB_TAKE(process->input_ended, true))
        tell(process, ASB_F_EOF, NULL, 0);
}

static void pass_on_size(asb_process *process)
{
    struct winsize size;
    if (read(process->resize_fd, &size, sizeof size) != sizeof size) {
        process->resize_fd = -1;
        return;
    }
    const uint32_t body[] = { htobe32(size.ws_row), htobe32(size.ws_col) };
    tell(process, ASB_F_RESIZE, body, sizeof body);
}

/* The host's own deadline, for a guest that fails to keep the real one. Returns when to check. */
static uint64_t keep_deadline(asb_process *process)
{
    asb_session *session = process->channel->session;
    const uint64_t now = asb_now_ns();
    if (process->deadline_ns == ASB_NEVER)
        return ASB_NEVER;

    /* END comes after the output, so the guest is not late while we are the ones who are slow. */
    if (process->stalled_ns > 0) {
        process->due_ns = 0;
        return now + ASB_SECOND;
    }
    /* Nor while this process was stopped, by Ctrl-Z or a debugger. */
    if (process->due_ns > 0 && now > process->due_ns + ASB_SECOND)
        postpone(process, now - process->due_ns + ASB_SECOND);

    if (now >= process->deadline_ns) {
        /* Its answer may be waiting. It gets one chance. */
        struct pollfd unread = { session->stream_fd, POLLIN, 0 };
        if (poll(&unread, 1, 0) > 0 && !ASB_TAKE(process->reprieved, true))
            process->deadline_ns = now + session->slack_ns;
        else
            asb_session_lose(session, -ETIMEDOUT,
                             "the sandbox did not end the program at its deadline");
    }
    process->due_ns = ASB_MIN(process->deadline_ns, now + ASB_SECOND);
    return process->due_ns;
}

static uint64_t service(void *owner)
{
    asb_process *process = owner;
    asb_channel *channel = process->channel;
    asb_session *session = channel->session;
    struct pollfd *watches = channel->watches;
    feed_input(process, watches[WATCH_STDIN].revents);
    if (watches[WATCH_RESIZE].revents)
        pass_on_size(process);
    if (watches[WATCH_CANCEL].revents) {
        process->cancel_fd = -1;
        process->cancelled = process->flooded = true;
        process->deadline_ns = asb_now_ns() + session->slack_ns;
        tell(process, ASB_F_CANCEL, NULL, 0);
    }
    watches[WATCH_STDIN] =
        (struct pollfd){ asb_channel_room(channel) ? process->stdin_fd : -1, POLLIN, 0 };
    watches[WATCH_RESIZE] = (struct pollfd){ process->resize_fd, POLLIN, 0 };
    watches[WATCH_CANCEL] = (struct pollfd){ process->cancel_fd, POLLIN | POLLRDHUP, 0 };
    return keep_deadline(process);
}

static const asb_channel_ops process_ops = { filter, service };

void asb_process_free(asb_process *process)
{
    if (!process)
        return;
    if (process->channel) {
        asb_channel_tell(process->channel, ASB_F_EOF, NULL, 0);
        asb_channel_detach(process->channel);
    }
    asb_result_free(process->result);
    asb_program_free(&process->program);
    asb_strv_free(&process->files_out);
    free(process->cwd);
    asb_capture_free(&process->captures[0]);
    asb_capture_free(&process->captures[1]);
    asb_buf_free(&process->input);
    asb_sandbox_release(process->sandbox);
    free(process);
}

int asb_process_from_result(asb_sandbox *sandbox, asb_result *result, asb_process **ret,
                            asb_error *err)
{
    asb_process *process = result ? malloc(sizeof *process) : NULL;
    if (!process) {
        asb_result_free(result);
        return asb_no_memory(err);
    }
    *process = (asb_process){ .sandbox = sandbox, .result = result, .started_ns = asb_now_ns() };
    asb_sandbox_hold(sandbox);
    *ret = process;
    return 0;
}

static bool copy_text(char **to, const char *from)
{
    return !from || (*to = strdup(from));
}

static int set_output_limit(asb_process *process, const asb_job *job, asb_error *err)
{
    const asb_policy *policy = process->sandbox->policy;
    if (policy->output_bytes == 0 && !job->on_output)
        return asb_usage(err, "give a size, or take the output through a callback",
                         "output-limit none is only for output that is streamed and not kept");
    uint64_t limit = asb_policy_wants(policy, ASB_P_OUTPUT) ? policy->output_bytes : 0;
    process->stream_capped = job->stream_capped && limit > 0;
    process->keeps_nothing = policy->output_bytes == 0;
    if (process->keeps_nothing)
        limit = 16 * ASB_KIB; /* hints are read from its end */
    process->captures[0].limit = process->captures[1].limit = limit;
    return 0;
}

static int adopt_job(asb_process *process, const asb_job *job, asb_error *err)
{
    const asb_sandbox *sandbox = process->sandbox;
    const asb_policy *policy = sandbox->policy;
    process->wall_ms = asb_job_wall_ms(job, policy);
    process->on_output = job->on_output;
    process->output_userdata = job->output_userdata;
    process->on_drop = job->on_drop;
    process->stdin_open = job->stdin_open;
    process->stdin_fd = job->stdin_fd;
    process->resize_fd = job->resize_fd;
    /* A sandbox that is the job's alone is ended by its session, unless it can serve another. */
    const bool spent = sandbox->order.one_shot && !(sandbox->order.plan_flags & ASB_PLAN_SLOT);
    process->cancel_fd = spent ? -1 : job->cancel_fd;
    int r = set_output_limit(process, job, err);
    if (r < 0)
        return r;
    asb_buf_add(&process->input, job->input.data, job->input.size);
    asb_strv_extend(&process->files_out, asb_strv_items(&job->files_out));
    bool copied = copy_text(&process->cwd, job->cwd) &&
                  copy_text(&process->result->id_json, job->id_json) &&
                  copy_text(&process->result->meta_json, job->meta_json);
    return copied && !process->input.failed && !process->files_out.failed ? 0 : asb_no_memory(err);
}

/* Only input that is all there can be a file. The guest holds it, so it must fit the memory. */
static bool takes_input_file(const asb_job *job, const asb_policy *policy)
{
    if (!policy->stdin_file || job->tty || job->stdin_open)
        return false;
    if (job->stdin_fd < 0)
        return true;
    struct stat info;
    const uint64_t most_bytes = policy->memory_bytes ? policy->memory_bytes / 2 : ASB_GIB;
    return fstat(job->stdin_fd, &info) == 0 && S_ISREG(info.st_mode) &&
           (uint64_t)info.st_size <= most_bytes;
}

static int send_exec(asb_process *process, const asb_job *job, asb_error *err)
{
    asb_sandbox *sandbox = process->sandbox;
    const asb_policy *policy = sandbox->policy;
    ASB_AUTO_STRV asb_strv env = { 0 };
    if (job->tty)
        asb_strv_add(&env, "TERM=xterm-256color");
    asb_strv_extend(&env, asb_strv_items(&process->program.env));
    asb_strv_extend(&env, asb_strv_items(&policy->env));
    asb_strv_extend(&env, asb_strv_items(&job->env));
    const asb_exec exec = {
        .flags = (job->tty ? ASB_EXEC_TTY : 0) |
                 (takes_input_file(job, policy) ? ASB_EXEC_INPUT_FILE : 0),
        .rows = job->rows,
        .columns = job->columns,
        .timeout_ms = process->wall_ms,
        .grace_ms = policy->grace_ms,
        .cpu_time_ms = asb_policy_wants(policy, ASB_P_CPU_TIME) ? policy->cpu_time_ms : 0,
        .cwd = job->cwd,
        .argv = process->program.argv,
        .env = env,
    };
    ASB_AUTO_BUF asb_buf body = { 0 };
    asb_exec_write(&body, &exec);
    process->deadline_ns = process->wall_ms == 0
                               ? ASB_NEVER
                               : asb_deadline_ns((int64_t)(process->wall_ms + policy->grace_ms)) +
                                     sandbox->session.slack_ns;
    int r = asb_channel_open(&sandbox->session, ASB_F_EXEC, &body, &process_ops, process,
                             &process->channel);
    return r < 0 ? asb_sandbox_explain(sandbox, r, err) : 0;
}

int asb_process_start(asb_sandbox *sandbox, const asb_job *job, const asb_buf *compiled,
                      asb_process **ret, asb_error *err)
{
    ASB_AUTO_PROCESS asb_process *process = NULL;
    int r = asb_process_from_result(sandbox, asb_result_new(sandbox->policy), &process, err);
    if (r < 0 || (r = adopt_job(process, job, err)) < 0 ||
        (r = asb_program_prepare(sandbox, job, compiled, &process->program, err)) < 0 ||
        (r = asb_sandbox_log_command(sandbox, job, &process->program.argv, err)) < 0 ||
        (r = send_exec(process, job, err)) < 0)
        return r;
    *ret = ASB_TAKE(process, NULL);
    return 0;
}

int asb_process_run(asb_sandbox *sandbox, const asb_job *job, asb_result **ret, asb_error *err)
{
    ASB_AUTO_PROCESS asb_process *process = NULL;
    int r = asb_sandbox_bind(sandbox, job, err);
    if (r < 0)
        return r;
    r = asb_process_start(sandbox, job, asb_job_executable(job), &process, err);
    if (r < 0)
        return r;
    if (job->stdin_open)
        asb_process_close_stdin(process, NULL);
    return asb_process_wait(process, -1, ret, err);
}

int asb_process_pid(const asb_process *process)
{
    asb_session *session = &process->sandbox->session;
    pthread_mutex_lock(&session->lock);
    uint64_t deadline_ns = asb_deadline_ns(ASB_PATIENCE_MS);
    while (process->channel && process->pid == 0 && !process->over && !session->ended &&
           asb_session_wait(session, &process->channel->changed, deadline_ns)) {
    }
    int pid = process->pid;
    pthread_mutex_unlock(&session->lock);
    return pid;
}

static int explain(asb_process *process, int code, asb_error *err)
{
    if (code == 0)
        return 0;
    if (code == -ETIMEDOUT)
        return asb_fail(err, code, NULL, "the program is not reading its input");
    if (!asb_sandbox_alive(process->sandbox))
        return asb_sandbox_explain(process->sandbox, code, err);
    return asb_fail(err, -EPIPE, NULL, "the program has ended");
}

static int tell_numbers(asb_process *process, asb_frame_type type, const uint32_t *numbers,
                        size_t count, asb_error *err)
{
    return explain(
        process,
        process->channel ? asb_channel_tell(process->channel, type, numbers, count) : -EPIPE, err);
}

int asb_process_write_until(asb_process *process, const void *data, size_t size,
                            uint64_t deadline_ns, asb_error *err)
{
    if (!process->channel)
        return explain(process, -EPIPE, err);
    asb_session *session = &process->sandbox->session;
    pthread_mutex_lock(&session->lock);
    bool open = process->stdin_open;
    while (process->input_at < process->input.size && !process->over && !session->ended &&
           asb_session_wait(session, &process->channel->changed, deadline_ns)) {
    }
    pthread_mutex_unlock(&session->lock);
    if (!open)
        return asb_fail(err, -EPIPE, "start it with its input kept open",
                        "the program's input is closed");
    return explain(process, asb_channel_write(process->channel, data, size, deadline_ns), err);
}

int asb_process_write(asb_process *process, const void *data, size_t size, asb_error *err)
{
    return asb_process_write_until(process, data, size, ASB_NEVER, err);
}

int asb_process_close_stdin(asb_process *process, asb_error *err)
{
    asb_session *session = &process->sandbox->session;
    pthread_mutex_lock(&session->lock);
    process->stdin_open = false;
    bool ended = session->ended;
    asb_session_wake(session);
    pthread_mutex_unlock(&session->lock);
    return ended ? asb_sandbox_explain(process->sandbox, -EPIPE, err) : 0;
}

int asb_process_signal(asb_process *process, int signal, asb_error *err)
{
    if (signal < 1 || signal >= NSIG)
        return asb_usage(err, NULL, "there is no signal %d", signal);
    return tell_numbers(process, ASB_F_SIGNAL, (const uint32_t[]){ (uint32_t)signal }, 1, err);
}

void asb_process_signal_lap(asb_process *process, asb_lap_action action, int signal)
{
    tell_numbers(process, ASB_F_LAP, (const uint32_t[]){ action, (uint32_t)signal }, 2, NULL);
}

int asb_process_end_lap(asb_process *process, uint32_t exit_code, asb_exit *ret)
{
    asb_session *session = &process->sandbox->session;
    const int r =
        tell_numbers(process, ASB_F_LAP, (const uint32_t[]){ ASB_LAP_END, exit_code }, 2, NULL);
    if (r < 0)
        return r;
    const uint64_t deadline_ns = asb_deadline_ns(ASB_PATIENCE_MS);
    pthread_mutex_lock(&session->lock);
    while (!process->lap_ended && !process->over && !session->ended &&
           asb_session_wait(session, &process->channel->changed, deadline_ns)) {
    }
    const bool ended = ASB_TAKE(process->lap_ended, false);
    if (ended)
        *ret = process->lap;
    pthread_mutex_unlock(&session->lock);
    return ended ? 0 : -EPIPE;
}

int asb_process_resize(asb_process *process, unsigned rows, unsigned columns, asb_error *err)
{
    return tell_numbers(process, ASB_F_RESIZE, (const uint32_t[]){ rows, columns }, 2, err);
}

/* Gives the guest back the time for which its output waited on the caller. */
static bool note_delivery(asb_process *process)
{
    asb_session *session = &process->sandbox->session;
    pthread_mutex_lock(&session->lock);
    bool more = process->channel->unread > 0;
    if (!more && process->stalled_ns > 0) {
        postpone(process, asb_now_ns() - ASB_TAKE(process->stalled_ns, 0));
        process->due_ns = 0;
    }
    pthread_mutex_unlock(&session->lock);
    return more;
}

bool asb_process_has_backlog(const asb_process *process)
{
    asb_session *session = &process->sandbox->session;
    pthread_mutex_lock(&session->lock);
    const bool waiting = process->channel && process->channel->unread > 0;
    pthread_mutex_unlock(&session->lock);
    return waiting;
}

static void pass_on(asb_process *process, const asb_frame *frame)
{
    const bool is_stderr = frame->type == ASB_F_STDERR;
    const asb_stream stream = is_stderr ? ASB_STDERR : ASB_STDOUT;
    process->passed_on[is_stderr] += frame->body.left;
    const bool at_cap =
        process->stream_capped && process->passed_on[is_stderr] > process->captures[0].limit;
    const size_t size = frame->body.left - at_cap;
    if (size > 0)
        process->on_output(process->output_userdata, stream, frame->body.at, size);
    if (at_cap && process->on_drop)
        process->on_drop(process->output_userdata, stream);
}

int asb_process_poll(asb_process *process, int timeout_ms)
{
    uint64_t deadline_ns = asb_deadline_ns(timeout_ms);
    /* Bounded, so that a flood does not keep a caller from its other work. */
    for (int frames = 0; process->channel && !process->delivered && frames < 64; frames++) {
        asb_frame frame;
        int r = asb_channel_next(process->channel, deadline_ns, &frame);
        process->delivered = r == -EPIPE;
        if (r < 0)
            break;
        pass_on(process, &frame);
        if (!note_delivery(process) || (timeout_ms > 0 && asb_now_ns() >= deadline_ns))
            break;
    }
    return !process->channel || process->delivered;
}

int asb_process_wait(asb_process *process, int timeout_ms, asb_result **ret, asb_error *err)
{
    if (!process->result)
        return asb_usage(err, NULL, "this command's result has been given already");
    uint64_t deadline_ns = asb_deadline_ns(timeout_ms);
    while (!asb_process_poll(process, asb_timeout_ms(deadline_ns)))
        if (asb_now_ns() >= deadline_ns)
            return asb_fail(err, -ETIMEDOUT, NULL, "the program is still running");
    int r = process->channel ? asb_process_conclude(process, err) : 0;
    ASB_AUTO_RESULT asb_result *result = ASB_TAKE(process->result, NULL);
    if (r == 0)
        *ret = ASB_TAKE(result, NULL);
    return r;
}
