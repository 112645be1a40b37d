/* Gathers one cell's outputs and words its outcome. See cell.h. */
#include "sandbox/cells/cell.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/policy/json.h"

#define FORMAT_MAX (8 * ASB_MIB)      /* one image or page */
#define OUTPUTS_MAX (32 * ASB_MIB)    /* all of a cell's */
#define OUTPUT_OVERHEAD (4 * ASB_KIB) /* charged for each, so that empty ones are bounded too */

static const struct {
    const char *name;
    bool cuttable;     /* still of use with its middle left out */
    const char *magic; /* how a binary format starts */
} fields[ASB_FIELD_COUNT] = {
    [ASB_FIELD_TEXT] = { "text", true },
    [ASB_FIELD_HTML] = { "html" },
    [ASB_FIELD_MARKDOWN] = { "markdown" },
    [ASB_FIELD_LATEX] = { "latex" },
    [ASB_FIELD_SVG] = { "svg" },
    [ASB_FIELD_PNG] = { "png", false, "\x89PNG\r\n\x1a\n" },
    [ASB_FIELD_JPEG] = { "jpeg", false, "\xff\xd8\xff" },
    [ASB_FIELD_DATA] = { "data" },
    [ASB_FIELD_CHART] = { "chart" },
    [ASB_FIELD_NAME] = { "name", true },
    [ASB_FIELD_MESSAGE] = { "message", true },
    [ASB_FIELD_TRACEBACK] = { "traceback", true },
};

static void empty_fields(asb_cell *cell)
{
    for (size_t i = 0; i < ASB_FIELD_COUNT; i++) {
        asb_capture_free(&cell->fields[i]);
        uint64_t limit = fields[i].cuttable ? cell->policy->output_bytes : 0;
        cell->fields[i] = (asb_capture){ .limit = limit ? limit : FORMAT_MAX };
    }
}

void asb_cell_init(asb_cell *cell, const asb_policy *policy, const asb_job *job)
{
    *cell = (asb_cell){
        .policy = policy,
        .job = job,
        .timeout_ms = job->timeout_ms ? (uint64_t)ASB_MAX(job->timeout_ms, 0) : policy->timeout_ms,
        .streams = { { .limit = policy->output_bytes }, { .limit = policy->output_bytes } },
        .outputs = json_array(),
        .started_ns = asb_now_ns(),
    };
    empty_fields(cell);
}

void asb_cell_free(asb_cell *cell)
{
    empty_fields(cell);
    asb_capture_free(&cell->streams[0]);
    asb_capture_free(&cell->streams[1]);
    json_decref(cell->outputs);
    json_decref(cell->error);
    asb_result_free(cell->ending);
}

/* The captured bytes as text, or as base64 if they start with `magic`. NULL if they do not. */
static json_t *take_string(asb_capture *capture, const char *magic)
{
    ASB_AUTO_BUF asb_buf bytes = { 0 };
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_capture_finish(capture, &bytes);
    if (!magic)
        return asb_json_bytes(bytes.data, bytes.size);
    if (!asb_skip_prefix(asb_buf_str(&bytes), magic))
        return NULL;
    asb_buf_add_base64(&text, bytes.data, bytes.size);
    return text.failed ? NULL : json_stringn_nocheck(text.data, text.size);
}

static json_t *take_fields(asb_cell *cell, size_t first, size_t last)
{
    json_t *object = json_object();
    for (size_t i = first; i <= last; i++) {
        asb_capture *field = &cell->fields[i];
        if (fields[i].cuttable)
            cell->fields_cut |= asb_capture_truncated(field);
        else if (asb_capture_truncated(field))
            cell->outputs_dropped = true;
        if (fields[i].cuttable || (field->total > 0 && !asb_capture_truncated(field)))
            json_object_set_new(object, fields[i].name, take_string(field, fields[i].magic));
    }
    return object;
}

static void add_output(asb_cell *cell, bool main)
{
    size_t size = OUTPUT_OVERHEAD;
    for (size_t i = ASB_FIELD_TEXT; i <= ASB_FIELD_CHART; i++)
        size += ASB_MIN(cell->fields[i].total, cell->fields[i].limit);
    if (size > OUTPUTS_MAX - cell->output_bytes) {
        cell->outputs_dropped = true;
        return;
    }
    cell->output_bytes += size;
    json_t *output = take_fields(cell, ASB_FIELD_TEXT, ASB_FIELD_CHART);
    json_object_set_new(output, "main", json_boolean(main));
    json_array_append_new(cell->outputs, output);
}

static void add_plain(asb_cell *cell, asb_stream stream, const char *data, size_t size)
{
    asb_capture *capture = &cell->streams[stream == ASB_STDERR];
    asb_capture_add(capture, data, size);
    if (cell->job->on_output && size > 0)
        cell->job->on_output(cell->job->output_userdata, stream, data, size);
}

void asb_cell_add(asb_cell *cell, asb_stream stream, int tag, const char *body, size_t size)
{
    switch (tag) {
    case ASB_PLAIN_OUTPUT:
        add_plain(cell, stream, body, size);
        return;
    case ASB_EVENT_OUTPUT:
    case ASB_EVENT_VALUE:
        add_output(cell, tag == ASB_EVENT_VALUE);
        break;
    case ASB_EVENT_ERROR:
        json_decref(cell->error);
        cell->error = take_fields(cell, ASB_FIELD_NAME, ASB_FIELD_TRACEBACK);
        break;
    case ASB_EVENT_BEGIN:
        break;
    default:
        if (tag >= 0 && tag < ASB_FIELD_COUNT)
            asb_capture_add(&cell->fields[tag], body, size);
        return;
    }
    empty_fields(cell);
}

static const char *error_member(const asb_cell *cell, const char *name)
{
    const char *text = json_string_value(json_object_get(cell->error, name));
    return text ? text : "";
}

/* Keeps the cell's own traceback, which shows where it was when it was stopped. */
static void replace_error(asb_cell *cell, const char *name, const char *message)
{
    json_t *error = json_pack("{ss ss ss}", "name", name, "message", message, "traceback",
                              error_member(cell, "traceback"));
    json_decref(cell->error);
    cell->error = error;
}

/* Names the status, and gives every one but "ok" an error. The host's records come first. */
static const char *settle(asb_cell *cell)
{
    char message[96];
    if (cell->ending && cell->ending->out_of_memory) {
        replace_error(cell, "MemoryError", "the interpreter was killed at the memory limit");
        return "out_of_memory";
    }
    if (cell->stop == ASB_STOP_TIMEOUT) {
        snprintf(message, sizeof message, "the cell ran past its %g s", cell->timeout_ms / 1e3);
        replace_error(cell, "TimeoutError", message);
        return "timed_out";
    }
    if (cell->stop == ASB_STOP_CANCEL) {
        replace_error(cell, "KeyboardInterrupt", "the cell was cancelled");
        return "cancelled";
    }
    if (cell->ending) {
        int signal = cell->ending->signal;
        snprintf(message, sizeof message, "the interpreter %s %d",
                 signal ? "was killed by signal" : "exited with code",
                 signal ? signal : cell->ending->exit_code);
        replace_error(cell, "InterpreterCrash", message);
        return "crashed";
    }
    return cell->error ? "exception" : "ok";
}

/*
 * The guest reports most limits only when a process ends, and the interpreter goes on. So these
 * are read from the exception: good enough for a hint, though not for `limits_hit`.
 */
static uint32_t suspected_hits(const asb_cell *cell)
{
    const char *message = error_member(cell, "message");
    if (asb_skip_prefix(message, "[Errno 27]") && cell->policy->fsize_bytes)
        return ASB_HIT_FSIZE;
    if (asb_streq(message, "can't start new thread") && cell->policy->pids)
        return ASB_HIT_PIDS;
    return 0;
}

static void add_own_hints(const asb_cell *cell, asb_strv *hints)
{
    const asb_policy *policy = cell->policy;
    /* The exception does not say which of the two is full. */
    if (asb_skip_prefix(error_member(cell, "message"), "[Errno 28]") && policy->workspace_bytes &&
        policy->tmp_bytes)
        asb_strv_printf(hints, "The working directory holds %s and /tmp %s; delete some files.",
                        asb_format_size(policy->workspace_bytes).text,
                        asb_format_size(policy->tmp_bytes).text);
    if (asb_skip_prefix(error_member(cell, "message"), "magics need IPython"))
        asb_strv_add(hints, "Write it as plain Python, or add IPython with --with ipython.");
    if (cell->outputs_dropped)
        asb_strv_printf(hints,
                        "Some outputs were left out: one may take %s, and a cell's together %s. "
                        "Show less, or save it to a file.",
                        asb_format_size(FORMAT_MAX).text, asb_format_size(OUTPUTS_MAX).text);
    if (cell->ending)
        asb_strv_add(hints, "The interpreter has ended, so its variables and imports are gone. "
                            "The next cell starts a new one: define them again.");
    else if (cell->restarted)
        asb_strv_add(hints, "The interpreter ended before this cell, which ran in a new one: "
                            "earlier variables and imports are gone, so define them again.");
    else if (cell->stop != ASB_STOP_NONE)
        asb_strv_add(hints, "The cell was interrupted part-way. Its variables are kept.");
}

static void add_hints(const asb_cell *cell, asb_result *result)
{
    uint32_t hits = result->hits;
    result->hits |= suspected_hits(cell);
    /* The hint about a missing module is read from stderr, where a program's traceback goes. */
    asb_buf_add_str(&result->errors, error_member(cell, "traceback"));
    asb_result_add_hints(result, cell->policy, cell->timeout_ms);
    asb_buf_free(&result->errors);
    result->hits = hits;
    add_own_hints(cell, &result->hints);
}

asb_result *asb_cell_finish(asb_cell *cell)
{
    asb_result *result = asb_result_new(cell->policy);
    if (!result)
        return NULL;
    cell->status = settle(cell);
    result->timed_out = cell->stop == ASB_STOP_TIMEOUT;
    result->out_of_memory = cell->ending && cell->ending->out_of_memory;
    result->status = result->out_of_memory ? ASB_STATUS_OUT_OF_MEMORY
                     : result->timed_out   ? ASB_STATUS_TIMED_OUT
                     : cell->error         ? ASB_STATUS_EXITED
                                           : ASB_STATUS_OK;
    result->exit_code = cell->error != NULL;
    result->duration_ns = asb_now_ns() - cell->started_ns;

    bool cut = cell->fields_cut || asb_capture_truncated(&cell->streams[0]) ||
               asb_capture_truncated(&cell->streams[1]);
    result->hits = (cell->ending ? cell->ending->hits & ~(uint32_t)ASB_HIT_OUTPUT : 0) |
                   (result->timed_out ? ASB_HIT_WALL : 0) | (cut ? ASB_HIT_OUTPUT : 0);
    add_hints(cell, result);
    result->hits |= cell->outputs_dropped ? ASB_HIT_OUTPUT : 0; /* which has a hint of its own */
    result->output_truncated = result->hits & ASB_HIT_OUTPUT;
    asb_capture_finish(&cell->streams[0], &result->out);
    asb_capture_finish(&cell->streams[1], &result->errors);
    return result;
}

char *asb_cell_to_json(const asb_cell *cell, const asb_result *result)
{
    static const char *const shared_keys[] = {
        "stdout",        "stderr",     "output_truncated", "timed_out",
        "out_of_memory", "duration_s", "limits_hit",       "hints",
    };
    json_auto_t *all = asb_result_json(result);
    /* clang-format off */
    json_auto_t *outcome = json_pack("{ss si sO sO? sb}",
        "status", cell->status,
        "count", (int)cell->number,
        "outputs", cell->outputs,
        "error", cell->error,
        "state_lost", cell->ending || cell->restarted);
    /* clang-format on */
    for (size_t i = 0; i < ASB_COUNT(shared_keys); i++)
        if (json_object_set(outcome, shared_keys[i], json_object_get(all, shared_keys[i])) < 0)
            return NULL;
    return json_dumps(outcome, JSON_COMPACT | JSON_REAL_PRECISION(15));
}
