/* Keeps a shell running in a sandbox, gives it commands, and stops one that runs too long. */
#include "agent_sandbox/shell.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/cells/packet.h"
#include "sandbox/cells/shell_request.h"
#include "sandbox/hints.h"
#include "sandbox/process.h"

/* How long a wait goes without looking at the cancel descriptor. Output ends it at once. */
enum { SLICE_MS = 20 };
#define START_NS (60 * ASB_SECOND)
/* For the shell to come back once the command's processes are killed. */
#define RETURN_NS (2 * ASB_SECOND)

/* One command in progress. */
typedef struct {
    const asb_job *job;
    asb_capture captures[2];
    uint64_t timeout_ms, started_ns;
    bool begun, ended[2], timed_out, cancelled;
    bool shell_ended;
    asb_exit exit;
} turn;

struct asb_shell {
    asb_sandbox *sandbox;
    char *cwd;
    char state_path[PATH_MAX], input_path[PATH_MAX];
    pthread_mutex_t lock; /* held for a whole command, and guards the rest */

    asb_process *process; /* NULL until the next command starts one */
    asb_splitter splitters[2];
    bool ready[2];
    asb_stream stream; /* the one being split */
    turn *turn;
};

static void on_packet(void *userdata, int tag, const char *body, size_t size)
{
    asb_shell *self = userdata;
    turn *now = self->turn;
    const bool is_stderr = self->stream == ASB_STDERR;
    if (tag == ASB_EVENT_READY)
        self->ready[is_stderr] = true;
    /* What comes before READY is the shell's greeting and its first prompt. */
    if (!now || !self->ready[is_stderr])
        return;
    if (tag == ASB_EVENT_STARTED) {
        now->begun = true;
    } else if (tag == ASB_EVENT_END) {
        now->ended[is_stderr] = true;
    } else if (tag == ASB_EVENT_STATUS && size == 3) {
        const char digits[] = { body[0], body[1], body[2], '\0' };
        now->exit.code = strtoul(digits, NULL, 10) & 0xff;
    } else if (tag == ASB_PLAIN_OUTPUT) {
        asb_capture_add(&now->captures[is_stderr], body, size);
        if (now->job->on_output)
            now->job->on_output(now->job->output_userdata, self->stream, body, size);
    }
}

static void on_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    asb_shell *self = userdata;
    self->stream = stream;
    asb_splitter_feed(&self->splitters[stream == ASB_STDERR], data, size, on_packet, self);
}

static bool is_cancelled(const asb_job *job)
{
    struct pollfd cancel = { job->cancel_fd, POLLIN, 0 };
    return job->cancel_fd >= 0 && poll(&cancel, 1, 0) > 0;
}

/* Takes in output for a moment. Returns whether the shell still runs. */
static bool pump(asb_shell *self)
{
    return asb_process_poll(self->process, SLICE_MS) == 0;
}

/* Kills the shell unless it has ended. Returns whether the guest said how it ended. */
static bool end_process(asb_shell *self, asb_exit *ret)
{
    ASB_AUTO_PROCESS asb_process *process = ASB_TAKE(self->process, NULL);
    if (!process)
        return false;
    asb_process_signal(process, SIGKILL, NULL);
    const uint64_t deadline_ns = asb_now_ns() + START_NS;
    bool delivered = false;
    while (!delivered && asb_now_ns() < deadline_ns)
        delivered = asb_process_poll(process, SLICE_MS);
    asb_buf_free(&self->splitters[0].held);
    asb_buf_free(&self->splitters[1].held);
    if (!delivered || !process->over)
        return false;
    *ret = process->exit;
    return true;
}

static int spawn(asb_shell *self, asb_error *err)
{
    /* No text holds 0xff, and no newline may make bash split a packet into two writes. */
    char marker[ASB_MARKER_SIZE + 1];
    int r = asb_random_hex(marker, sizeof marker);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot get random bytes");
    marker[0] = '\xff';
    for (size_t i = 0; i < 2; i++) {
        memcpy(self->splitters[i].marker, marker, ASB_MARKER_SIZE);
        self->ready[i] = false;
    }
    ASB_AUTO_BUF asb_buf start = { 0 };
    asb_shell_word_start(self->splitters[0].marker, self->state_path, &start);
    if (start.failed)
        return asb_no_memory(err);

    char *argv[] = { "sh", "-c", (char *)asb_shell_launcher, NULL };
    asb_job job = ASB_JOB_EMPTY;
    job.argv = (asb_strv){ argv, ASB_COUNT(argv) - 1, false };
    job.cwd = self->cwd;
    job.input = start;
    job.timeout_ms = -1;
    job.stdin_open = job.output_private = true;
    asb_job_on_output(&job, on_output, self);
    return asb_sandbox_start(self->sandbox, &job, &self->process, err);
}

static int ensure_running(asb_shell *self, asb_error *err)
{
    asb_exit exit;
    if (self->process && asb_process_poll(self->process, 0))
        end_process(self, &exit);
    if (self->process)
        return 0;
    int r = spawn(self, err);
    if (r < 0)
        return r;
    const uint64_t deadline_ns = asb_now_ns() + START_NS;
    while (!self->ready[0] || !self->ready[1])
        if (!pump(self) || is_cancelled(self->turn->job) || asb_now_ns() >= deadline_ns)
            break;
    /* The first lap holds the shell's own start. */
    if (self->ready[0] && self->ready[1] && asb_process_end_lap(self->process, 0, &exit) == 0)
        return 0;

    end_process(self, &exit);
    asb_sandbox_remove(self->sandbox, self->state_path, NULL); /* which may be the cause */
    if (is_cancelled(self->turn->job))
        return asb_cancelled(err);
    if (!asb_sandbox_alive(self->sandbox))
        return asb_sandbox_explain(self->sandbox, -EPIPE, err);
    return asb_fail(err, -ENOEXEC, "the sandbox needs sh, and the folder must exist",
                    "cannot start a shell in '%s'", self->cwd ? self->cwd : ".");
}

static bool is_over(const turn *now)
{
    return now->ended[0] && now->ended[1];
}

/* Ends the command and spares the shell. False when the shell has ended, or has to be killed. */
static bool stop(asb_shell *self)
{
    const turn *now = self->turn;
    const uint64_t grace_ns = now->cancelled ? 0 : self->sandbox->policy->grace_ms * ASB_MS;
    const uint64_t kill_ns = asb_now_ns() + grace_ns;
    uint64_t next_ns = 0;
    bool interrupted = false;
    while (!is_over(now)) {
        const uint64_t time_ns = asb_now_ns();
        if (time_ns >= kill_ns + RETURN_NS)
            return false;
        /* Not before it has read the whole command: it would run the rest as another. */
        if (now->begun && time_ns >= next_ns) {
            next_ns = time_ns + 100 * ASB_MS;
            /* First, so that the shell does not go on to the command's next step. */
            asb_process_signal_lap(self->process, ASB_LAP_SIGNAL_LEADER, SIGUSR2);
            if (time_ns >= kill_ns)
                asb_process_signal_lap(self->process, ASB_LAP_SIGNAL_NEWCOMERS, SIGKILL);
            else if (!ASB_TAKE(interrupted, true))
                asb_process_signal_lap(self->process, ASB_LAP_SIGNAL_NEWCOMERS, SIGTERM);
            asb_process_write_until(self->process, ASB_SHELL_END_LINE, strlen(ASB_SHELL_END_LINE),
                                    next_ns, NULL);
        }
        if (!pump(self))
            return false;
    }
    asb_process_signal_lap(self->process, ASB_LAP_SIGNAL_NEWCOMERS, SIGKILL);
    return true;
}

/* Waits for the command's end. False when the shell has ended, or has to be killed. */
static bool watch(asb_shell *self, uint64_t deadline_ns)
{
    turn *now = self->turn;
    while (!is_over(now)) {
        now->timed_out = asb_now_ns() >= deadline_ns;
        now->cancelled = is_cancelled(now->job);
        if (now->timed_out || now->cancelled)
            return stop(self);
        if (!pump(self))
            return false;
    }
    return true;
}

static int run_turn(asb_shell *self, turn *now, asb_error *err)
{
    const asb_job *job = now->job;
    int r = ensure_running(self, err);
    if (r < 0)
        return r;
    r = asb_sandbox_log_command(self->sandbox, job, &(asb_strv){ 0 }, err);
    if (r < 0)
        return r;
    const char *input_path = "/dev/null";
    if (job->input.size > 0) {
        input_path = self->input_path;
        r = asb_sandbox_put_program(self->sandbox, input_path, &job->input, 0600, err);
        if (r < 0)
            return r;
    }
    ASB_AUTO_BUF asb_buf request = { 0 };
    asb_shell_word_command(job, asb_sandbox_workdir(self->sandbox), input_path, &request);
    if (request.failed)
        return asb_no_memory(err);

    const uint64_t sent_ns = asb_now_ns();
    const uint64_t deadline_ns = now->timeout_ms ? sent_ns + now->timeout_ms * ASB_MS : ASB_NEVER;
    r = asb_process_write_until(self->process, request.data, request.size,
                                ASB_MIN(deadline_ns, sent_ns + START_NS), NULL);
    now->timed_out = r == -ETIMEDOUT;
    now->shell_ended = r < 0 || !watch(self, deadline_ns);
    if (!now->shell_ended)
        now->shell_ended = asb_process_end_lap(self->process, now->exit.code, &now->exit) < 0;
    if (now->shell_ended && !end_process(self, &now->exit))
        return asb_sandbox_explain(self->sandbox, -EPIPE, err);
    if (job->input.size > 0)
        asb_sandbox_remove(self->sandbox, input_path, NULL);
    return 0;
}

static int report(asb_sandbox *sandbox, turn *now, asb_result **ret, asb_error *err)
{
    ASB_AUTO_RESULT asb_result *result = asb_result_new(sandbox->policy);
    if (!result)
        return asb_no_memory(err);
    result->backend = asb_sandbox_spec(sandbox)->backend->name;
    result->enforced = sandbox->link.enforced;
    result->stdout_truncated = asb_capture_truncated(&now->captures[0]);
    result->output_truncated = result->stdout_truncated || asb_capture_truncated(&now->captures[1]);
    result->hits = result->output_truncated ? ASB_HIT_OUTPUT : 0;
    asb_capture_finish(&now->captures[0], &result->out);
    asb_capture_finish(&now->captures[1], &result->errors);
    if (result->out.failed || result->errors.failed)
        return asb_no_memory(err);

    if (now->timed_out)
        now->exit.hits |= ASB_HIT_WALL;
    asb_result_take_exit(result, &now->exit);
    result->duration_ns = result->program_ns = asb_now_ns() - now->started_ns;
    asb_result_add_exit_hints(result, sandbox->policy, now->timeout_ms, &now->exit);
    if (now->shell_ended && now->exit.signal)
        asb_strv_add(&result->hints, "The shell itself was killed. The next command gets a new "
                                     "one, with only the folder and the exported variables.");
    if (now->cancelled) {
        asb_error cancelled;
        (void)asb_cancelled(&cancelled);
        asb_result_set_error(result, &cancelled); /* for the audit trail */
    }
    asb_sandbox_conclude(sandbox, result);
    if (now->cancelled)
        return asb_cancelled(err);
    *ret = ASB_TAKE(result, NULL);
    return 0;
}

int asb_shell_run(asb_shell *shell, const asb_job *command, asb_result **ret, asb_error *err)
{
    const asb_policy *policy = shell->sandbox->policy;
    if (policy->output_bytes == 0)
        return asb_usage(err, "give a size; a callback gets all output whatever it is",
                         "a shell keeps its output, so output-limit cannot be none");
    int r = asb_shell_check(command, err);
    if (r < 0)
        return r;
    while (pthread_mutex_trylock(&shell->lock) != 0) {
        struct pollfd cancel = { command->cancel_fd, POLLIN, 0 };
        if (poll(&cancel, 1, 2) > 0)
            return asb_cancelled(err);
    }
    turn now = {
        .job = command,
        .captures = { { .limit = policy->output_bytes }, { .limit = policy->output_bytes } },
        .timeout_ms = asb_job_wall_ms(command, policy),
        .started_ns = asb_now_ns(),
    };
    shell->turn = &now;
    r = run_turn(shell, &now, err);
    shell->turn = NULL;
    pthread_mutex_unlock(&shell->lock);
    if (r == 0)
        r = report(shell->sandbox, &now, ret, err);
    asb_capture_free(&now.captures[0]);
    asb_capture_free(&now.captures[1]);
    return r;
}

int asb_shell_new(asb_sandbox *sandbox, const char *cwd, asb_shell **ret, asb_error *err)
{
    char id[17];
    const int r = asb_random_hex(id, sizeof id);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot get random bytes");
    ASB_AUTO_FREE asb_shell *self = calloc(1, sizeof *self);
    if (!self || (cwd && !(self->cwd = strdup(cwd))))
        return asb_no_memory(err);
    self->sandbox = sandbox;
    /* Where the sandbox has no root of its own, /tmp is the host's. Its own is by the workdir. */
    const char *workdir = asb_sandbox_workdir(sandbox);
    int root_size = 0;
    if (sandbox->link.setup.flags & ASB_SETUP_TEMP_WORKDIR)
        root_size = (int)(strrchr(workdir, '/') - workdir);
    snprintf(self->state_path, PATH_MAX, "%.*s/tmp/.shell-%s", root_size, workdir, id);
    snprintf(self->input_path, PATH_MAX, "%.*s/tmp/.shell-%s.in", root_size, workdir, id);
    pthread_mutex_init(&self->lock, NULL);
    *ret = ASB_TAKE(self, NULL);
    return 0;
}

void asb_shell_word_inheritance(const asb_shell *shell, asb_buf *out)
{
    asb_buf_add_str(out, "command . ");
    asb_buf_add_shell_word(out, shell->state_path);
    asb_buf_add_str(out, " 2>/dev/null; ");
}

void asb_shell_free(asb_shell *shell)
{
    asb_exit exit;
    if (!shell)
        return;
    end_process(shell, &exit);
    asb_sandbox_remove(shell->sandbox, shell->state_path, NULL);
    pthread_mutex_destroy(&shell->lock);
    free(shell->cwd);
    free(shell);
}
