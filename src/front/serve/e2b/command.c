/* Runs a command and streams its events. */
#include "front/serve/e2b/command.h"

#include <poll.h>
#include <signal.h>

#include "base/io.h"
#include "front/serve/e2b/common.h"
#include "front/serve/lock.h"
#include "sandbox/result.h"

/* Each takes a thread of the server's. */
enum { MOST_COMMANDS = 64 };

static const char KEEPALIVE[] = "\0\0\0\0\x1a"
                                "{\"event\":{\"keepalive\":{}}}";
static const asb_stream_format connect_stream = { "application/connect+json", KEEPALIVE,
                                                  sizeof KEEPALIVE - 1 };

void asb_e2b_command_release(asb_e2b_command *command)
{
    if (--command->references > 0)
        return;
    asb_process_free(command->process);
    json_decref(command->info);
    asb_box_release(command->box);
    free(command);
}

static void add_event(asb_buf *out, const char *kind, json_t *event)
{
    asb_buf_add_envelope(out, 0, json_pack("{s{so}}", "event", kind, event));
}

static void drop_watcher(asb_e2b_command *command, size_t index)
{
    close(command->watcher_fds[index]);
    command->watcher_fds[index] = command->watcher_fds[--command->watcher_count];
}

/* A slow watcher slows the command, as a pipe would, until the server hangs up on it. */
static void broadcast(asb_e2b_command *command, const asb_buf *messages, bool last)
{
    ASB_LOCK(&command->lock);
    command->ended = last;
    for (size_t i = command->watcher_count; i-- > 0;)
        if (messages->failed ||
            asb_write_all(command->watcher_fds[i], messages->data, messages->size) < 0 || last)
            drop_watcher(command, i);
}

static void on_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    asb_e2b_command *command = userdata;
    const char *name = command->on_terminal ? "pty" : stream == ASB_STDOUT ? "stdout" : "stderr";
    ASB_AUTO_BUF asb_buf message = { 0 };
    add_event(&message, "data", json_pack("{so}", name, asb_json_base64(data, size)));
    broadcast(command, &message, false);
}

static void add_failure(asb_buf *out, const char *code, const char *text)
{
    asb_buf_add_envelope(
        out, ASB_ENVELOPE_LAST,
        json_pack("{s{ss,so}}", "error", "code", code, "message", asb_json_text(text)));
}

static void add_exit(asb_buf *out, const asb_result *result)
{
    json_auto_t *status = result->signal ? json_sprintf("signal: %d", result->signal)
                                         : json_sprintf("exit status %d", result->exit_code);
    json_t *end = json_pack("{si,sb,sO}", "exitCode", result->signal ? -1 : result->exit_code,
                            "exited", !result->signal, "status", status);
    if (result->out_of_memory && result->hints.count > 0)
        json_object_set_new(end, "error", json_string(result->hints.items[0]));
    else if (result->status != ASB_STATUS_OK)
        json_object_set(end, "error", status);
    add_event(out, "end", end);
    asb_buf_add_envelope(out, ASB_ENVELOPE_LAST, json_object());
}

static void unlist(asb_e2b_command *command)
{
    ASB_LOCK(&command->box->lock);
    LIST_REMOVE(command, link);
}

static void see_to_end(void *userdata)
{
    ASB_AUTO_COMMAND asb_e2b_command *command = userdata;
    ASB_AUTO_RESULT asb_result *result = NULL;
    ASB_AUTO_BUF asb_buf ending = { 0 };
    asb_error error;
    if (asb_process_wait(command->process, -1, &result, &error) < 0)
        asb_e2b_add_failure(&ending, command->box, error.message);
    else if (result->status == ASB_STATUS_ERROR)
        asb_e2b_add_failure(&ending, command->box, result->error ?: "the command was lost");
    else if (result->timed_out)
        add_failure(&ending, "deadline_exceeded", "the command ran out of time and was killed");
    else
        add_exit(&ending, result);
    /* First, so that a client which has seen the end finds it in no list. */
    unlist(command);
    broadcast(command, &ending, true);
}

static void drop_watchers_that_left(asb_e2b_command *command)
{
    for (size_t i = command->watcher_count; i-- > 0;)
        if (poll(&(struct pollfd){ .fd = command->watcher_fds[i], .events = POLLIN }, 1, 0) > 0)
            drop_watcher(command, i);
}

int asb_e2b_command_watch(asb_e2b_command *command, asb_request *request, asb_error *err)
{
    ASB_LOCK(&command->lock);
    drop_watchers_that_left(command);
    if (command->ended)
        return asb_fail(err, -ESRCH, NULL, "the command has ended");
    if (command->watcher_count == ASB_E2B_MOST_WATCHERS)
        return asb_fail(err, -EMFILE, NULL, "%d clients watch this command already",
                        ASB_E2B_MOST_WATCHERS);

    ASB_AUTO_BUF asb_buf start = { 0 };
    add_event(&start, "start", json_pack("{si}", "pid", asb_process_pid(command->process)));
    ASB_AUTO_CLOSE int fd = asb_reply_stream(request, &connect_stream);
    if (fd < 0 || start.failed || asb_write_all(fd, start.data, start.size) < 0)
        return asb_no_memory(err);
    command->watcher_fds[command->watcher_count++] = ASB_TAKE(fd, -1);
    return 0;
}

/* False when the sandbox has too many. Until it has `info`, no search finds it. */
static bool enlist(asb_e2b_command *command)
{
    size_t count = 0;
    const asb_e2b_command *other;
    ASB_LOCK(&command->box->lock);
    LIST_FOREACH(other, &command->box->commands, link)
    count++;
    if (count < MOST_COMMANDS)
        LIST_INSERT_HEAD(&command->box->commands, command, link);
    return count < MOST_COMMANDS;
}

static void publish(asb_e2b_command *command, json_t *info)
{
    json_object_set_new(info, "pid", json_integer(asb_process_pid(command->process)));
    ASB_LOCK(&command->box->lock);
    command->info = json_incref(info);
}

static int launch(asb_e2b_command *command, asb_tasks *tasks, asb_job *job, json_t *info,
                  asb_request *request, asb_error *err)
{
    asb_job_on_output(job, on_output, command);
    job->output_private = true;
    int status = asb_sandbox_start(command->box->sandbox, job, &command->process, err);
    if (status < 0)
        return status;
    publish(command, info);
    status = asb_e2b_command_watch(command, request, err);
    if (status == 0 && asb_tasks_start(tasks, see_to_end, command) < 0)
        status = asb_no_memory(err);
    if (status < 0) {
        asb_process_signal(command->process, SIGKILL, NULL);
        broadcast(command, &(asb_buf){ 0 }, true);
    }
    return status;
}

int asb_e2b_command_start(asb_box *box, asb_tasks *tasks, asb_job *job, json_t *info,
                          asb_request *request, asb_error *err)
{
    ASB_AUTO_COMMAND asb_e2b_command *command = malloc(sizeof *command);
    if (!command)
        return asb_no_memory(err);
    *command = (asb_e2b_command){ .box = asb_box_hold(box),
                                  .on_terminal = job->tty,
                                  .references = 1,
                                  .lock = PTHREAD_MUTEX_INITIALIZER };
    if (!enlist(command))
        return asb_fail(err, -EMFILE, "kill one, or wait for one to end",
                        "%d commands run in this sandbox already", MOST_COMMANDS);
    const int status = launch(command, tasks, job, info, request, err);
    if (status < 0)
        unlist(command);
    else
        ASB_TAKE(command, NULL); /* its thread has the reference */
    return status;
}

asb_e2b_command *asb_e2b_command_find(asb_box *box, const json_t *selector)
{
    const char *key = json_object_get(selector, "tag") ? "tag" : "pid";
    asb_e2b_command *command;
    ASB_LOCK(&box->lock);
    LIST_FOREACH(command, &box->commands, link)
    {
        if (json_equal(json_object_get(command->info, key), json_object_get(selector, key))) {
            command->references++;
            return command;
        }
    }
    return NULL;
}
