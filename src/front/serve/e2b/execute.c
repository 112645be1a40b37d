/* The code interpreter's POST /execute: one cell, streamed as JSON Lines. */
#include <sys/epoll.h>

#include "base/embed.h"
#include "base/text.h"
#include "front/serve/e2b/common.h"
#include "front/serve/e2b/contexts.h"
#include "front/serve/routes.h"
#include "sandbox/cells/extras.h"

enum { LONGEST_CHARACTER = 4 };

static const char KEEPALIVE[] = "{\"type\":\"keepalive\"}\n";
static const asb_stream_format json_lines = { "application/x-ndjson", KEEPALIVE,
                                              sizeof KEEPALIVE - 1 };

typedef struct {
    asb_box *box;
    asb_e2b_context *context;
    asb_job *job;
    int stream_fd, cancel_fd;
    asb_buf unsent[2]; /* of stdout and stderr: the start of a character that was cut */
} cell;

static void free_cell(cell *run)
{
    asb_closep(&run->stream_fd);
    asb_closep(&run->cancel_fd);
    asb_buf_free(&run->unsent[0]);
    asb_buf_free(&run->unsent[1]);
    asb_job_free(run->job);
    asb_e2b_context_releasep(&run->context);
    asb_box_release(run->box);
    free(run);
}
ASB_DEFINE_AUTO(cell, free_cell)

/* The length without a last character that may still be waiting for its other bytes. */
static size_t whole_characters(const asb_buf *text)
{
    for (size_t back = 1; back < LONGEST_CHARACTER && back <= text->size; back++) {
        const char *at = text->data + text->size - back;
        if ((uint8_t)*at >= 0xc0)
            return asb_utf8_length(at, back) ? text->size : text->size - back;
    }
    return text->size;
}

static void send_output(cell *run, asb_stream stream, size_t size)
{
    asb_buf *text = &run->unsent[stream == ASB_STDERR];
    if (size == 0)
        return;
    asb_stream_line(run->stream_fd,
                    json_pack("{ss,so,sI}", "type", stream == ASB_STDERR ? "stderr" : "stdout",
                              "text", asb_json_bytes(text->data, size), "timestamp",
                              (json_int_t)asb_calendar_ms() * 1000000));
    asb_buf_drop(text, size);
}

static void on_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    cell *run = userdata;
    asb_buf *text = &run->unsent[stream == ASB_STDERR];
    asb_buf_add(text, data, size);
    send_output(run, stream, whole_characters(text));
}

static void send_error(const cell *run, const char *name, const char *value, const char *traceback)
{
    asb_stream_line(run->stream_fd, json_pack("{ss,ss,ss,ss}", "type", "error", "name", name ?: "",
                                              "value", value ?: "", "traceback", traceback ?: ""));
}

static const char *text_of(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* E2B drops the quotes around a text, and leaves its escapes. */
static void unquote_text(json_t *display)
{
    const json_t *value = json_object_get(display, "text");
    const char *text = json_string_value(value);
    const size_t size = json_string_length(value);
    if (size >= 2 && (text[0] == '\'' || text[0] == '"') && text[size - 1] == text[0])
        json_object_set_new(display, "text", json_stringn(text + 1, size - 2));
}

/* A cell can forge these, and parsed JSON takes many times its size, so the bound holds here. */
static void parse_extra(json_t *display, const char *name)
{
    const json_t *text = json_object_get(display, name);
    const size_t size = json_string_length(text);
    json_auto_t *parsed = NULL;
    if (size > 0 && size <= ASB_EXTRA_MAX)
        parsed = json_loadb(json_string_value(text), size, JSON_ALLOW_NUL, NULL);
    json_object_del(display, name);
    if (json_is_object(parsed))
        json_object_set(display, name, parsed);
}

static void send_display(const cell *run, json_t *display)
{
    json_t *line = json_pack("{ss,sb}", "type", "result", "is_main_result",
                             json_is_true(json_object_get(display, "main")));
    json_object_del(display, "main");
    unquote_text(display);
    parse_extra(display, "data");
    parse_extra(display, "chart");
    json_object_update_missing(line, display);
    asb_stream_line(run->stream_fd, line);
}

static void send_outcome(cell *run, const json_t *outcome)
{
    size_t index;
    json_t *item;
    /* The protocol has no place for a limit that was hit, so its hint joins standard error. */
    json_array_foreach(json_object_get(outcome, "hints"), index, item)
        asb_buf_printf(&run->unsent[1], "[agent-sandbox] %s\n", json_string_value(item) ?: "");
    send_output(run, ASB_STDOUT, run->unsent[0].size);
    send_output(run, ASB_STDERR, run->unsent[1].size);

    asb_stream_line(run->stream_fd,
                    json_pack("{ss,sO}", "type", "number_of_executions", "execution_count",
                              json_object_get(outcome, "count")));
    json_array_foreach(json_object_get(outcome, "outputs"), index, item)
        send_display(run, item);
    const json_t *error = json_object_get(outcome, "error");
    /* In another language the traceback is that of kernels.py, and says nothing of the cell. */
    const bool is_python = asb_streq(run->context->language, "python");
    if (json_is_object(error))
        send_error(run, text_of(error, "name"), text_of(error, "message"),
                   text_of(error, is_python ? "traceback" : "message"));
}

static void run_cell(void *userdata)
{
    ASB_AUTO(free_cellp) cell *run = userdata;
    /* The client starts its clock for the cell once the answer has begun. */
    asb_stream_line(run->stream_fd, json_pack("{ss}", "type", "keepalive"));
    asb_error error = { .message = "the server is out of memory" };
    ASB_AUTO_FREE char *text = NULL;
    json_auto_t *outcome = NULL;
    if (asb_interpreter_run(run->context->interpreter, run->job, &text, &error) == 0)
        outcome = json_loads(text, JSON_ALLOW_NUL, NULL);
    /* The clients tell that a sandbox was killed by an answer that breaks off. */
    if (!asb_sandbox_alive(run->box->sandbox)) {
        asb_stream_cut(run->stream_fd);
        return;
    }
    if (outcome)
        send_outcome(run, outcome);
    else
        send_error(run, "SandboxError", error.message, error.hint);
    asb_stream_line(run->stream_fd, json_pack("{ss}", "type", "end_of_execution"));
}

/* A cell is interrupted when its client leaves, which is how a timeout arrives, or its context
 * goes. */
static int watch_for_cancelling(cell *run, asb_error *err)
{
    struct epoll_event readable = { .events = EPOLLIN };
    run->cancel_fd = epoll_create1(EPOLL_CLOEXEC);
    if (run->cancel_fd < 0 ||
        epoll_ctl(run->cancel_fd, EPOLL_CTL_ADD, run->stream_fd, &readable) < 0 ||
        epoll_ctl(run->cancel_fd, EPOLL_CTL_ADD, run->context->retired_fd, &readable) < 0)
        return asb_fail_errno(err, -errno, "cannot start the cell");
    asb_job_set_cancel_fd(run->job, run->cancel_fd);
    return 0;
}

typedef struct {
    json_t *code, *env;
    const char *context_id, *language;
} order;

static int set_code(cell *run, json_t *code, asb_error *err)
{
    const char *language = run->context->language;
    if (asb_streq(language, "python"))
        return asb_job_set_code(run->job, "python", json_string_value(code),
                                json_string_length(code), err);
    /* A list of strings in JSON is one in Python too. */
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_add_str(&text, asb_embedded_find("src/front/serve/e2b/kernels.py")->data);
    asb_buf_add_str(&text, "\nrun_cell(*");
    const char *kernel_js = asb_embedded_find("src/front/serve/e2b/kernel.js")->data;
    asb_buf_add_dump(&text, json_pack("[sOs]", language, code, kernel_js), 0);
    asb_buf_add_str(&text, ")\n");
    if (text.failed)
        return asb_no_memory(err);
    return asb_job_set_code(run->job, "python", text.data, text.size, err);
}

static int start_cell(asb_server *server, asb_request *request, asb_box *box, const order *asked,
                      asb_error *err)
{
    ASB_AUTO(free_cellp) cell *run = malloc(sizeof *run);
    if (!run)
        return asb_no_memory(err);
    *run = (cell){ .box = asb_box_hold(box), .stream_fd = -1, .cancel_fd = -1 };
    const char *id = asked->context_id ?: asb_e2b_default_context(asked->language);
    int status = asb_e2b_context_find(box, id, &run->context, err)
                     ?: asb_job_new(&run->job, err)
                     ?: set_code(run, asked->code, err)
?: asb_job_set_timeout(run->job, ASB_NO_TIMEOUT, err)
                     ?: asb_box_set_env(box, run->job, asked->env, err);
    if (status < 0)
        return status;
    asb_job_on_output(run->job, on_output, run);
    run->job->output_private = true;
    /* The cell may wait long for its turn, and it ends when its answer does. */
    request->body_copied = true;
    run->stream_fd = asb_reply_stream(request, &json_lines);
    status = watch_for_cancelling(run, err);
    if (status < 0)
        return status;
    if (asb_tasks_start(&server->tasks, run_cell, run) < 0)
        return asb_no_memory(err);
    ASB_TAKE(run, NULL);
    return 0;
}

void asb_e2b_execute(asb_server *server, asb_request *request, asb_box *box)
{
    json_auto_t *body = asb_request_json(request);
    order asked = { 0 };
    if (!body ||
        !asb_request_read(request, body, { "code", .bytes = &asked.code, .required = true },
                          { "context_id", .text = &asked.context_id },
                          { "language", .text = &asked.language },
                          { "env_vars", .text_map = &asked.env }) ||
        !asb_e2b_check_language(request, &asked.language))
        return;
    asb_error error;
    if (start_cell(server, request, box, &asked, &error) < 0)
        asb_e2b_reply_failure(request, &error);
}
