/* SandboxFusion's POST /run_jupyter: cells, in order, in one interpreter in a fresh sandbox. */
#include "agent_sandbox/interpreter.h"
#include "base/clock.h"
#include "front/serve/fusion/common.h"
#include "front/serve/routes.h"
#include "sandbox/sandbox.h"

enum { DEFAULT_TOTAL_S = 45, MOST_CELLS = 1000, TIDY_UP_MS = 30000 };

/* On the text of all cells' outcomes, which is held until the last has run. */
#define MOST_OUTPUT (64 * ASB_MIB)

typedef struct {
    json_t *cells; /* borrowed, as these two are */
    json_t *files, *fetch_files;
    uint64_t cell_ms, total_ms;
    asb_policy *policy;
    int cancel_fd;

    asb_result *driver;  /* how the whole went */
    asb_result *fetched; /* or NULL */
    json_t *outcomes;
    size_t output_bytes;
} notebook;

static void notebook_free(notebook *book)
{
    asb_policy_free(book->policy);
    asb_result_free(book->driver);
    asb_result_free(book->fetched);
    json_decref(book->outcomes);
}

static int check_order(const json_t *cells, const char *kernel, double total_s, asb_error *err)
{
    if (!asb_streq(kernel, "python3"))
        return asb_usage(err, NULL, "the only 'kernel' is python3");
    if (total_s <= 0)
        return asb_usage(err, NULL, "'total_timeout' must be above 0");
    if (json_array_size(cells) > MOST_CELLS)
        return asb_usage(err, NULL, "a request may have at most %d cells", MOST_CELLS);
    return 0;
}

static int make_policy(notebook *book, asb_offer *offer, double memory_mib, asb_error *err)
{
    ASB_AUTO_JOB asb_job *job = NULL;
    int r = asb_job_new(&job, err);
    if (r == 0)
        r = asb_fusion_limit_memory(offer, memory_mib, job, err);
    if (r == 0)
        r = asb_job_narrow_policy(job, offer->policy, &book->policy, err);
    if (r == 0)
        book->policy->lifetime_ms = book->total_ms + book->policy->grace_ms + TIDY_UP_MS;
    return r;
}

static bool read_order(asb_request *request, json_t *body, asb_offer *offer, notebook *book)
{
    const char *kernel = "python3";
    double cell_s = 0, total_s = DEFAULT_TOTAL_S, memory_mib = 0;
    if (!asb_request_read(request, body, { "cells", .text_list = &book->cells, .required = true },
                          { "kernel", .text = &kernel }, { "cell_timeout", .number = &cell_s },
                          { "total_timeout", .number = &total_s },
                          { "memory_limit_MB", .number = &memory_mib },
                          { "files", .object = &book->files },
                          { "fetch_files", .text_list = &book->fetch_files }))
        return false;
    asb_error error;
    int r = check_order(book->cells, kernel, total_s, &error);
    if (r == 0) {
        book->total_ms = asb_fusion_lower(offer, ASB_OFFER_TIMEOUT, asb_fusion_ms(total_s),
                                          offer->policy->timeout_ms);
        book->cell_ms = cell_s > 0 ? asb_fusion_ms(cell_s) : book->total_ms;
        r = make_policy(book, offer, memory_mib, &error);
    }
    if (r < 0)
        asb_reply_error(request, MHD_HTTP_BAD_REQUEST, &error);
    return r == 0;
}

/* As the files of a job that does nothing, so that a job's bounds and guards apply to them. */
static int move_files(asb_sandbox *sandbox, json_t *files, json_t *fetch_files, asb_result **ret,
                      asb_error *err)
{
    if (json_object_size(files) == 0 && json_array_size(fetch_files) == 0)
        return 0;
    ASB_AUTO_JOB asb_job *job = NULL;
    int r = asb_job_new(&job, err);
    if (r == 0)
        r = asb_job_set_argv(job, (const char *[]){ "true", NULL }, err);
    if (r == 0)
        r = asb_fusion_add_files(job, files, fetch_files, err);
    if (r < 0)
        return r;
    return asb_sandbox_exec(sandbox, job, ret, err);
}

static json_t *describe_display(const json_t *output)
{
    static const char *const types[][2] = {
        { "text", "text/plain" },  { "html", "text/html" },    { "markdown", "text/markdown" },
        { "latex", "text/latex" }, { "svg", "image/svg+xml" }, { "png", "image/png" },
        { "jpeg", "image/jpeg" },
    };
    json_t *bundle = json_object();
    for (size_t i = 0; i < ASB_COUNT(types); i++) {
        json_t *form = json_object_get(output, types[i][0]);
        if (json_is_string(form))
            json_object_set(bundle, types[i][1], form);
    }
    return bundle;
}

static json_t *describe_cell(const json_t *outcome)
{
    json_t *displays = json_array(), *errors = json_array();
    const json_t *outputs = json_object_get(outcome, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        json_array_append_new(displays, describe_display(json_array_get(outputs, i)));
    const json_t *error = json_object_get(outcome, "error");
    if (json_is_object(error))
        json_array_append_new(errors,
                              json_pack("{sO?,sO?,s[O?]}", "ename", json_object_get(error, "name"),
                                        "evalue", json_object_get(error, "message"), "traceback",
                                        json_object_get(error, "traceback")));
    return json_pack("{sO,sO,so,so}", "stdout", json_object_get(outcome, "stdout"), "stderr",
                     json_object_get(outcome, "stderr"), "display", displays, "error", errors);
}

/* An exception belongs to its cell, and the rest go on. A limit or a crash ends the notebook. */
static void judge_cell(notebook *book, const json_t *outcome)
{
    asb_result *driver = book->driver;
    driver->timed_out = json_is_true(json_object_get(outcome, "timed_out"));
    driver->output_truncated = json_is_true(json_object_get(outcome, "output_truncated"));
    const char *hint = json_string_value(json_array_get(json_object_get(outcome, "hints"), 0));
    if (book->output_bytes > MOST_OUTPUT) {
        driver->output_truncated = true;
        hint = "The cells' output passed 64 MiB together, so no more of them ran.";
    }
    if (!driver->timed_out && !driver->output_truncated &&
        !json_is_true(json_object_get(outcome, "state_lost")))
        return;
    driver->status = driver->timed_out ? ASB_STATUS_TIMED_OUT : ASB_STATUS_EXITED;
    driver->exit_code = 1;
    if (hint)
        asb_strv_add(&driver->hints, hint);
}

static int run_cell(notebook *book, asb_interpreter *interpreter, const json_t *code,
                    uint64_t deadline_ns, asb_error *err)
{
    ASB_AUTO_JOB asb_job *cell = NULL;
    int r = asb_job_new(&cell, err);
    if (r == 0)
        r = asb_job_set_code(cell, "python", json_string_value(code), json_string_length(code),
                             err);
    if (r < 0)
        return r;
    const uint64_t left_ms = (uint64_t)asb_timeout_ms(deadline_ns);
    cell->timeout_ms = (int64_t)ASB_MAX(ASB_MIN(book->cell_ms, left_ms), 1);
    cell->cancel_fd = book->cancel_fd;

    ASB_AUTO_FREE char *text = NULL;
    r = asb_interpreter_run(interpreter, cell, &text, err);
    if (r < 0)
        return r;
    json_auto_t *outcome = asb_json_load(text, strlen(text));
    if (!outcome || json_array_append_new(book->outcomes, describe_cell(outcome)) < 0)
        return asb_no_memory(err);
    if (asb_streq(json_string_value(json_object_get(outcome, "status")), "cancelled"))
        return asb_cancelled(err);
    book->output_bytes += strlen(text);
    judge_cell(book, outcome);
    return 0;
}

static int run_cells(notebook *book, asb_sandbox *sandbox, asb_error *err)
{
    asb_interpreter *interpreter = NULL;
    int r = asb_interpreter_new(sandbox, NULL, &interpreter, err);
    const uint64_t started_ns = asb_now_ns();
    for (size_t i = 0; r == 0 && i < json_array_size(book->cells); i++) {
        r = run_cell(book, interpreter, json_array_get(book->cells, i),
                     started_ns + book->total_ms * ASB_MS, err);
        if (book->driver->status != ASB_STATUS_OK)
            break;
    }
    book->driver->program_ns = asb_now_ns() - started_ns;
    asb_interpreter_free(interpreter);
    return r;
}

static int run_notebook(notebook *book, asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    ASB_AUTO_RESULT asb_result *stored = NULL;
    int r = asb_sandbox_open_cancellable(book->policy, book->cancel_fd, &sandbox, err);
    if (r == 0)
        r = move_files(sandbox, book->files, NULL, &stored, err);
    if (r == 0)
        r = run_cells(book, sandbox, err);
    if (r == 0)
        r = move_files(sandbox, NULL, book->fetch_files, &book->fetched, err);
    return r;
}

static json_t *describe(const notebook *book)
{
    const asb_result *driver = book->driver;
    return json_pack("{ss,so,so,sO,sn,so}", "status", asb_fusion_status(driver), "message",
                     asb_fusion_message(driver), "driver", asb_fusion_describe_step(driver),
                     "cells", book->outcomes, "executor_pod_name", "files",
                     asb_fusion_describe_files(book->fetched));
}

void asb_serve_run_jupyter(asb_server *server, asb_request *request)
{
    asb_offer *offer = asb_fusion_choose_offer(server, request);
    json_auto_t *body = offer ? asb_request_json(request) : NULL;
    ASB_AUTO(notebook_free) notebook book = { .cancel_fd = request->gone_fd };
    if (!body || !read_order(request, body, offer, &book))
        return;
    book.driver = asb_result_new(offer->policy);
    book.outcomes = json_array();
    if (!book.driver || !book.outcomes) {
        asb_reply_no_memory(request);
        return;
    }
    if (!asb_fusion_take_turn(server, request, book.total_ms))
        return;
    asb_error error;
    const uint64_t started_ns = asb_now_ns();
    const int r = run_notebook(&book, &error);
    asb_gate_leave(&server->gate);

    if (r < 0 && asb_server_refuse_failure(request, &error))
        return;
    if (r < 0)
        asb_result_set_error(book.driver, &error);
    book.driver->duration_ns = asb_now_ns() - started_ns;
    asb_metrics_add_run(&server->metrics, (size_t)(offer - server->offers), book.driver);
    asb_reply_json(request, MHD_HTTP_OK, describe(&book));
}
