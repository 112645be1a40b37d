/* Starts interpreter.py in a sandbox, gives it cells, and stops one that runs too long. */
#include "agent_sandbox/interpreter.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/text.h"
#include "core/wire/patience.h"
#include "sandbox/cells/cell.h"
#include "sandbox/cells/extras.h"
#include "sandbox/process.h"

/* How long a wait goes without looking at the cancel descriptor. Output ends it at once. */
#define SLICE_NS (20 * ASB_MS)
/* Python's own start is not the cell's fault, so it has a bound of its own. */
#define START_NS (60 * ASB_SECOND)
/* A grace of 0 suits a program that is thrown away, but would always cost the variables here. */
#define GRACE_MIN_MS 500
/* A flood outruns any callback. One that is quicker than this earns the cell no time. */
#define SLOW_CALLBACK_NS ASB_MS

struct asb_interpreter {
    asb_sandbox *sandbox;
    char *cwd;
    bool extras;
    pthread_mutex_t turn; /* held for a whole cell, and guards the rest */

    asb_process *process; /* NULL until the next cell starts one */
    asb_splitter splitters[2];
    unsigned count;
    bool loss_untold; /* variables are gone, and no cell has said so */

    asb_cell *cell;
    asb_stream stream;  /* the one being split */
    uint64_t lagged_ns; /* in slow calls of the caller's callback, during this pump */
    bool ready, started, ended[2];
};

static void on_packet(void *userdata, int tag, const char *body, size_t size)
{
    asb_interpreter *self = userdata;
    if (tag == ASB_EVENT_READY)
        self->ready = true;
    else if (tag == ASB_EVENT_STARTED)
        self->started = true;
    else if (tag == ASB_EVENT_END)
        self->ended[self->stream == ASB_STDERR] = true;
    else if (self->cell && (self->extras || (tag != ASB_FIELD_DATA && tag != ASB_FIELD_CHART)))
        asb_cell_add(self->cell, self->stream, tag, body, size);
}

static void on_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    asb_interpreter *self = userdata;
    self->stream = stream;
    const uint64_t before_ns = asb_now_ns();
    asb_splitter_feed(&self->splitters[stream == ASB_STDERR], data, size, on_packet, self);
    const uint64_t taken_ns = asb_now_ns() - before_ns;
    if (taken_ns >= SLOW_CALLBACK_NS && self->cell && self->cell->job->on_output)
        self->lagged_ns += taken_ns;
}

static bool cancelled(const asb_job *job)
{
    struct pollfd cancel = { job->cancel_fd, POLLIN };
    return job->cancel_fd >= 0 && poll(&cancel, 1, 0) > 0;
}

/* Takes in output for a moment. Returns whether the interpreter still runs. */
static bool pump(asb_interpreter *self, uint64_t deadline_ns)
{
    uint64_t until_ns = ASB_MIN(deadline_ns, asb_now_ns() + SLICE_NS);
    return asb_process_poll(self->process, asb_timeout_ms(until_ns)) == 0;
}

/* Kills the interpreter unless it has ended. Returns how it ended, or NULL if that is unknown. */
static asb_result *end_process(asb_interpreter *self)
{
    asb_result *result = NULL;
    if (!self->process)
        return NULL;
    asb_process_signal(self->process, SIGKILL, NULL);
    asb_process_wait(self->process, START_NS / ASB_MS, &result, NULL);
    asb_process_free(ASB_TAKE(self->process, NULL));
    asb_buf_free(&self->splitters[0].held);
    asb_buf_free(&self->splitters[1].held);
    return result;
}

/* The program arrives on standard input: it leaves no file, and stays out of `ps`. */
static int spawn(asb_interpreter *self, asb_error *err)
{
    const asb_embedded *program = asb_embedded_find("src/sandbox/cells/interpreter.py");
    const asb_embedded *charts = asb_embedded_find("src/sandbox/cells/charts.py");
    uint8_t *marker = self->splitters[0].marker;
    if (getrandom(marker, ASB_MARKER_SIZE, 0) != ASB_MARKER_SIZE)
        return asb_fail_errno(err, -errno, "cannot get random bytes");
    marker[0] = 0xff; /* in no UTF-8, so text is never held back as a marker's possible start */
    memcpy(self->splitters[1].marker, marker, ASB_MARKER_SIZE);

    char loader[160], hex[2 * ASB_MARKER_SIZE + 1];
    snprintf(loader, sizeof loader,
             "import sys; sys.path = [p for p in sys.path if p]; "
             "exec(compile(sys.stdin.buffer.read(%zu), '<interpreter>', 'exec'))",
             program->size);
    char charts_size[24];
    snprintf(charts_size, sizeof charts_size, "%zu", self->extras ? charts->size : 0);
    char *argv[] = { "python3", "-c", loader, charts_size, asb_hex(hex, marker, ASB_MARKER_SIZE),
                     NULL };

    asb_job job = ASB_JOB_EMPTY;
    job.argv = (asb_strv){ argv, ASB_COUNT(argv) - 1 };
    job.cwd = self->cwd;
    job.timeout_ms = -1;
    job.stdin_open = job.output_private = true;
    asb_job_on_output(&job, on_output, self);
    self->ready = false;
    int r = asb_sandbox_start(self->sandbox, &job, &self->process, err);
    if (r < 0)
        return r;
    /* If this fails it has ended, and its result says why. */
    asb_process_write_until(self->process, program->data, program->size, asb_now_ns() + START_NS,
                            NULL);
    if (self->extras)
        asb_process_write_until(self->process, charts->data, charts->size, asb_now_ns() + START_NS,
                                NULL);
    return 0;
}

static int sandbox_ended(const asb_result *ending, asb_error *err)
{
    return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "%s",
                        ending && ending->error ? ending->error : "the sandbox has ended");
}

static int explain_failed_start(asb_interpreter *self, asb_error *err)
{
    ASB_AUTO_RESULT asb_result *ending = end_process(self);
    if (cancelled(self->cell->job))
        return asb_cancelled(err);
    if (!ending || !asb_sandbox_alive(self->sandbox))
        return sandbox_ended(ending, err);
    const asb_buf *words = &ending->errors;
    size_t size = words->size - (words->size > 0 && words->data[words->size - 1] == '\n');
    size_t shown = ASB_MIN(size, 300);
    return asb_fail(err, -ENOEXEC,
                    ending->hints.count > 0 ? ending->hints.items[0]
                                            : "cells need python3, 3.8 or later, in the sandbox",
                    "cannot start the interpreter (%s, code %d): %.*s",
                    asb_status_name(ending->status), ending->exit_code, (int)shown,
                    asb_buf_str(words) + size - shown);
}

static int ensure_running(asb_interpreter *self, asb_error *err)
{
    if (self->process && !pump(self, 0)) {
        asb_result_free(end_process(self));
        self->loss_untold = true;
    }
    if (self->process)
        return 0;

    int r = spawn(self, err);
    if (r < 0)
        return r;
    uint64_t deadline_ns = asb_now_ns() + START_NS;
    while (!self->ready)
        if (!pump(self, deadline_ns) || cancelled(self->cell->job) || asb_now_ns() >= deadline_ns)
            return explain_failed_start(self, err);
    return 0;
}

static void word_request(const asb_cell *cell, asb_buf *request)
{
    const asb_job *job = cell->job;
    size_t env_size = 0;
    for (size_t i = 0; i < job->env.count; i++)
        env_size += strlen(job->env.items[i]) + 1;
    asb_buf_printf(request, "%u %zu %zu\n", cell->number, job->code.size, env_size);
    asb_buf_add(request, asb_buf_str(&job->code), job->code.size);
    for (size_t i = 0; i < job->env.count; i++)
        asb_buf_add(request, job->env.items[i], strlen(job->env.items[i]) + 1);
}

/*
 * A pump that leaves a backlog was held up by the caller's callback, and a very long one by Ctrl-Z.
 * Gives that time back to the cell, on the terms on which the guest does for a command.
 */
static uint64_t time_lost_ns(const asb_interpreter *self, uint64_t pumped_ns,
                             uint64_t *allowance_ns)
{
    if (pumped_ns > ASB_READER_STOPPED_NS)
        return pumped_ns;
    uint64_t lost_ns = 0;
    if (pumped_ns >= ASB_SECOND)
        lost_ns = pumped_ns;
    else if (asb_process_has_backlog(self->process))
        lost_ns = self->lagged_ns;
    const uint64_t granted_ns = ASB_MIN(lost_ns, *allowance_ns);
    *allowance_ns -= granted_ns;
    return granted_ns;
}

/* Waits for the cell's end. False when the interpreter ended, or has to be killed. */
static bool watch(asb_interpreter *self, uint64_t deadline_ns)
{
    asb_cell *cell = self->cell;
    bool interrupted = false;
    uint64_t allowance_ns = asb_slow_reader_allowance_ns(cell->timeout_ms);
    for (;;) {
        const uint64_t before_ns = asb_now_ns();
        self->lagged_ns = 0;
        if (!pump(self, deadline_ns))
            return false;
        if (deadline_ns != ASB_NEVER)
            deadline_ns += time_lost_ns(self, asb_now_ns() - before_ns, &allowance_ns);
        if (self->ended[0] && self->ended[1])
            return true;

        bool late = asb_now_ns() >= deadline_ns;
        if (late && cell->stop != ASB_STOP_NONE)
            return false;
        if (cell->stop == ASB_STOP_NONE && (late || cancelled(cell->job))) {
            cell->stop = late ? ASB_STOP_TIMEOUT : ASB_STOP_CANCEL;
            deadline_ns = asb_now_ns() + ASB_MAX(cell->policy->grace_ms, GRACE_MIN_MS) * ASB_MS;
        }
        if (cell->stop != ASB_STOP_NONE && self->started && !interrupted)
            interrupted = asb_process_signal(self->process, SIGINT, NULL) == 0;
    }
}

static int run_cell(asb_interpreter *self, asb_cell *cell, asb_error *err)
{
    int r = ensure_running(self, err);
    if (r == 0)
        r = asb_sandbox_log_command(self->sandbox, cell->job, &(asb_strv){ 0 }, err);
    if (r < 0)
        return r;

    ASB_AUTO_BUF asb_buf request = { 0 };
    cell->number = ++self->count;
    word_request(cell, &request);
    if (request.failed)
        return asb_no_memory(err);
    cell->restarted = ASB_TAKE(self->loss_untold, false);
    self->started = self->ended[0] = self->ended[1] = false;

    uint64_t now_ns = asb_now_ns();
    uint64_t deadline_ns = cell->timeout_ms ? now_ns + cell->timeout_ms * ASB_MS : ASB_NEVER;
    r = asb_process_write_until(self->process, request.data, request.size,
                                ASB_MIN(deadline_ns, now_ns + START_NS), NULL);
    if (r == -ETIMEDOUT)
        cell->stop = ASB_STOP_TIMEOUT;
    if (r == 0 && watch(self, deadline_ns))
        return 0;

    cell->ending = end_process(self);
    if (!cell->ending || cell->ending->status == ASB_STATUS_ERROR)
        return sandbox_ended(cell->ending, err);
    return 0;
}

static int check_cell(const asb_job *job, asb_error *err)
{
    if (!job->language || !asb_streq(job->language, "python"))
        return asb_usage(err, "run anything else as a command", "a cell must be Python code");
    if (job->input.size || job->stdin_fd >= 0 || job->stdin_open || job->tty || job->cwd ||
        job->file_count || job->files_out.count || asb_job_is_graded(job))
        return asb_usage(err, "move files through the sandbox, and use os.chdir() in the cell",
                         "a cell takes no input, terminal, folder, files or cases");
    return 0;
}

static int take_turn(asb_interpreter *self, const asb_job *job, asb_error *err)
{
    while (!cancelled(job)) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        uint64_t ns = (uint64_t)until.tv_nsec + SLICE_NS;
        until = (struct timespec){ until.tv_sec + ns / ASB_SECOND, ns % ASB_SECOND };
        if (pthread_mutex_timedlock(&self->turn, &until) == 0)
            return 0;
    }
    return asb_cancelled(err);
}

static int report(asb_sandbox *sandbox, asb_cell *cell, char **ret_json, asb_error *err)
{
    ASB_AUTO_RESULT asb_result *result = asb_cell_finish(cell);
    if (!result)
        return asb_no_memory(err);
    result->backend = asb_sandbox_spec(sandbox)->backend->name;
    asb_sandbox_conclude(sandbox, result);
    if (result->error)
        return asb_fail(err, -EIO, NULL, "%s", result->error);
    char *json = asb_cell_to_json(cell, result);
    if (!json)
        return asb_no_memory(err);
    *ret_json = json;
    return 0;
}

int asb_interpreter_run(asb_interpreter *interpreter, const asb_job *cell, char **ret_json,
                        asb_error *err)
{
    if (asb_sandbox_policy(interpreter->sandbox)->output_bytes == 0)
        return asb_usage(err, "give a size; a callback gets all output whatever it is",
                         "a cell keeps its output, so output-limit cannot be none");
    int r = check_cell(cell, err);
    if (r == 0)
        r = take_turn(interpreter, cell, err);
    if (r < 0)
        return r;

    ASB_AUTO(asb_cell_free) asb_cell gathered;
    asb_cell_init(&gathered, asb_sandbox_policy(interpreter->sandbox), cell);
    interpreter->cell = &gathered;
    r = run_cell(interpreter, &gathered, err);
    interpreter->cell = NULL;
    /* Nobody reads the outcome of a cancelled cell, so the next one repeats the news. */
    interpreter->loss_untold |=
        gathered.stop == ASB_STOP_CANCEL && (gathered.ending || gathered.restarted);
    pthread_mutex_unlock(&interpreter->turn);
    return r < 0 ? r : report(interpreter->sandbox, &gathered, ret_json, err);
}

int asb_interpreter_new(asb_sandbox *sandbox, const char *cwd, asb_interpreter **ret,
                        asb_error *err)
{
    ASB_AUTO_FREE asb_interpreter *self = calloc(1, sizeof *self);
    if (!self || (cwd && !(self->cwd = strdup(cwd))))
        return asb_no_memory(err);
    self->sandbox = sandbox;
    pthread_mutex_init(&self->turn, NULL);
    *ret = ASB_TAKE(self, NULL);
    return 0;
}

void asb_interpreter_add_extras(asb_interpreter *interpreter)
{
    interpreter->extras = true;
}

void asb_interpreter_free(asb_interpreter *interpreter)
{
    if (!interpreter)
        return;
    asb_result_free(end_process(interpreter));
    pthread_mutex_destroy(&interpreter->turn);
    free(interpreter->cwd);
    free(interpreter);
}
