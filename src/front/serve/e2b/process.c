/* E2B's process.Process service: its messages, as calls on commands. */
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "front/serve/e2b/command.h"
#include "front/serve/e2b/common.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"
#include "sandbox/sandbox.h"

enum { LARGEST_START = 1 << 20, LONGEST_TIMEOUT_DIGITS = 10, INPUT_MS = 30000 };

typedef struct {
    json_t *config, *args, *env, *terminal;
    const char *program, *cwd, *tag;
    bool keep_stdin;
} start_message;

typedef struct {
    unsigned rows, columns;
} terminal_size;

static terminal_size size_of(const json_t *terminal)
{
    const json_t *size = json_object_get(terminal, "size");
    return (terminal_size){ (uint16_t)json_integer_value(json_object_get(size, "rows")) ?: 24,
                            (uint16_t)json_integer_value(json_object_get(size, "cols")) ?: 80 };
}

/* E2B ends a command when the deadline of the call that started it passes. */
static int64_t timeout_ms_of(const asb_request *request)
{
    const char *text = asb_request_header(request, "Connect-Timeout-Ms") ?: "";
    const int64_t timeout_ms = strlen(text) <= LONGEST_TIMEOUT_DIGITS ? strtoll(text, NULL, 10) : 0;
    return timeout_ms > 0 ? timeout_ms : -1;
}

/* Beforehand, so that a background command fails at once too, and as the caller's mistake. */
static int check_cwd(const asb_box *box, const char *cwd, asb_error *err)
{
    asb_entry entry;
    const int r = asb_sandbox_stat(box->sandbox, cwd, &entry, NULL);
    if (r == -ENOENT || r == -ENOTDIR)
        return asb_usage(err, NULL, "cwd '%s' does not exist", cwd);
    if (r == 0 && !S_ISDIR(entry.mode))
        return asb_usage(err, NULL, "cwd '%s' is not a directory", cwd);
    return 0;
}

static int fill_job(asb_job *job, const asb_box *box, const start_message *start, asb_error *err)
{
    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_add(&argv, start->program);
    for (size_t i = 0; i < json_array_size(start->args); i++)
        asb_strv_add(&argv, json_string_value(json_array_get(start->args, i)));
    if (argv.failed)
        return asb_no_memory(err);
    if (start->terminal)
        asb_job_set_tty(job, size_of(start->terminal).rows, size_of(start->terminal).columns);
    if (start->terminal || start->keep_stdin)
        asb_job_keep_stdin_open(job);
    char cwd[PATH_MAX];
    int r = asb_job_set_argv(job, asb_strv_items(&argv), err);
    if (r == 0)
        r = asb_box_set_env(box, job, start->env, err);
    if (r == 0)
        r = asb_box_resolve(box, start->cwd, cwd, err);
    if (r == 0 && start->cwd[0])
        r = check_cwd(box, cwd, err);
    if (r < 0)
        return r;
    return asb_job_set_cwd(job, cwd, err);
}

static bool read_start(asb_request *request, json_t *message, start_message *ret)
{
    *ret = (start_message){ .cwd = "", .keep_stdin = true };
    return asb_request_read(request, message,
                            { "process", .object = &ret->config, .required = true },
                            { "pty", .object = &ret->terminal }, { "tag", .text = &ret->tag },
                            { "stdin", .flag = &ret->keep_stdin }) &&
           asb_request_read(request, ret->config,
                            { "cmd", .text = &ret->program, .required = true },
                            { "args", .text_list = &ret->args }, { "envs", .text_map = &ret->env },
                            { "cwd", .text = &ret->cwd });
}

void asb_e2b_start(asb_server *server, asb_request *request, asb_box *box)
{
    if (request->body.size > LARGEST_START) {
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST,
                          "a command and its variables may take 1 MiB; write the rest to a file");
        return;
    }
    json_auto_t *message = asb_e2b_read_message(request);
    start_message start;
    if (!message || !read_start(request, message, &start))
        return;
    asb_error error;
    ASB_AUTO_JOB asb_job *job = NULL;
    json_auto_t *info = json_pack("{sO,ss*}", "config", start.config, "tag", start.tag);
    int status = info ? asb_job_new(&job, &error) : asb_no_memory(&error);
    status = status ?: fill_job(job, box, &start, &error);
    if (status == 0) {
        job->timeout_ms = timeout_ms_of(request);
        status = asb_e2b_command_start(box, &server->tasks, job, info, request, &error);
    }
    if (status < 0)
        asb_e2b_reply_failure(request, &error);
}

void asb_e2b_list_commands(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_t *infos = json_array();
    const asb_e2b_command *command;
    ASB_LOCK(&box->lock);
    LIST_FOREACH(command, &box->commands, link)
    if (command->info)
        json_array_insert(infos, 0, command->info);
    asb_reply_json(request, MHD_HTTP_OK, json_pack("{so}", "processes", infos));
}

typedef int action(asb_e2b_command *command, asb_request *request, json_t *message, asb_error *err);

/* Finds the command that the message selects, acts on it, and answers unless the action did. */
static void act_on_command(asb_request *request, asb_box *box, action *act)
{
    json_auto_t *message = asb_e2b_read_message(request);
    json_t *selector = NULL;
    if (!message ||
        !asb_request_read(request, message, { "process", .object = &selector, .required = true }))
        return;
    asb_error error;
    ASB_AUTO_COMMAND asb_e2b_command *command = asb_e2b_command_find(box, selector);
    if (!command)
        asb_reply_problem(request, MHD_HTTP_NOT_FOUND, "no running command has that pid or tag");
    else if (act(command, request, message, &error) < 0)
        asb_e2b_reply_failure(request, &error);
    else if (!request->status)
        asb_reply_json(request, MHD_HTTP_OK, json_object());
}

static int attach(asb_e2b_command *command, asb_request *request, json_t *message, asb_error *err)
{
    (void)message;
    return asb_e2b_command_watch(command, request, err);
}

static int send_input(asb_e2b_command *command, asb_request *request, json_t *message,
                      asb_error *err)
{
    const json_t *input = json_object_get(message, "input");
    const json_t *text = json_object_get(input, "stdin") ?: json_object_get(input, "pty");
    ASB_AUTO_BUF asb_buf data = { 0 };
    if (!json_is_string(text) ||
        asb_buf_decode_base64(&data, json_string_value(text), json_string_length(text)) < 0)
        return asb_usage(err, NULL, "'input' must hold 'stdin' or 'pty' as base64");
    if (data.failed)
        return asb_no_memory(err);
    const int64_t asked_ms = timeout_ms_of(request);
    const uint64_t deadline_ns =
        asb_deadline_ns(asked_ms > 0 ? ASB_MIN(asked_ms, INPUT_MS) : INPUT_MS);
    const int status =
        asb_process_write_until(command->process, asb_buf_str(&data), data.size, deadline_ns, err);
    if (status == -ETIMEDOUT)
        asb_error_hint(err, "a part of this input may still reach it");
    return status;
}

static int close_stdin(asb_e2b_command *command, asb_request *request, json_t *message,
                       asb_error *err)
{
    (void)request, (void)message;
    return asb_process_close_stdin(command->process, err);
}

/* Protobuf's JSON writes an enum by its name or by its number. */
static bool names_signal(const json_t *value, const char *name, int number)
{
    return json_integer_value(value) == number || asb_streq(json_string_value(value) ?: "", name);
}

static int send_signal(asb_e2b_command *command, asb_request *request, json_t *message,
                       asb_error *err)
{
    (void)request;
    const json_t *signal = json_object_get(message, "signal");
    if (names_signal(signal, "SIGNAL_SIGKILL", SIGKILL))
        return asb_process_signal(command->process, SIGKILL, err);
    if (names_signal(signal, "SIGNAL_SIGTERM", SIGTERM))
        return asb_process_signal(command->process, SIGTERM, err);
    return asb_usage(err, NULL, "'signal' must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
}

static int resize(asb_e2b_command *command, asb_request *request, json_t *message, asb_error *err)
{
    (void)request;
    const json_t *terminal = json_object_get(message, "pty");
    const terminal_size size = size_of(terminal);
    return terminal ? asb_process_resize(command->process, size.rows, size.columns, err) : 0;
}

void asb_e2b_attach(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    act_on_command(request, box, attach);
}

void asb_e2b_send_input(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    act_on_command(request, box, send_input);
}

void asb_e2b_close_stdin(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    act_on_command(request, box, close_stdin);
}

void asb_e2b_send_signal(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    act_on_command(request, box, send_signal);
}

void asb_e2b_resize(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    act_on_command(request, box, resize);
}
