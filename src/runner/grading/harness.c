/* Running code under a harness, and reading its reports. */
#include "runner/grading/harness.h"

#include "base/embed.h"
#include "base/text.h"
#include "core/policy/json.h"
#include "runner/grading/steps.h"
#include "sandbox/handle.h"

/* A mark's first byte is nowhere else in it, so a partial match never hides the start of another.
 */
enum { MARK_START = 0x1e, MARK_SIZE = 25 };

typedef struct {
    asb_harness *harness;
    char mark[MARK_SIZE + 1];
    size_t matched; /* how much of the mark the stream ends with */
} watcher;

static void pass_on(watcher *w, asb_stream stream, const char *data, size_t size)
{
    const asb_job *job = &w->harness->job;
    if (job->on_output && size > 0)
        job->on_output(job->output_userdata, stream, data, size);
}

static void scan(watcher *w, const char *at, const char *end)
{
    while (at < end) {
        if (w->matched == MARK_SIZE) {
            w->harness->report = (asb_report)*at++;
            w->matched = 0;
        } else if (*at == w->mark[w->matched]) {
            w->matched++;
            at++;
        } else if (w->matched > 0) {
            pass_on(w, ASB_STDERR, w->mark, ASB_TAKE(w->matched, 0));
        } else {
            const char *next = memchr(at, MARK_START, (size_t)(end - at)) ?: end;
            pass_on(w, ASB_STDERR, at, (size_t)(next - at));
            at = next;
        }
    }
}

/* The stream is watched, since a report may lie in the part of it that a result leaves out. */
static void watch(void *userdata, asb_stream stream, const void *data, size_t size)
{
    watcher *w = userdata;
    if (stream == ASB_STDERR)
        scan(w, data, (const char *)data + size);
    else if (w->harness->on_stdout)
        w->harness->on_stdout(w->harness->userdata, stream, data, size);
    else
        pass_on(w, stream, data, size);
}

static void remove_reports(asb_buf *errors, const char *mark)
{
    size_t kept = 0;
    for (size_t at = 0; at < errors->size;) {
        const char *found = memmem(errors->data + at, errors->size - at, mark, MARK_SIZE);
        size_t length = found ? (size_t)(found - errors->data) - at : errors->size - at;
        memmove(errors->data + kept, errors->data + at, length);
        kept += length;
        at += length + MARK_SIZE + 1;
    }
    asb_buf_truncate(errors, kept);
}

static void add_python_fields(asb_buf *script, const asb_harness_field *fields)
{
    for (; fields->name; fields++) {
        asb_buf_printf(script, "'%s': ", fields->name);
        asb_add_python_bytes(script, fields->data, fields->size);
        asb_buf_add_str(script, ", ");
    }
}

/* What runs a harness: anywhere, and more briefly in a template that holds it already. */
typedef struct {
    asb_buf code, input, brief_code;
} scripts;

static void scripts_free(scripts *s)
{
    asb_buf_free(&s->code);
    asb_buf_free(&s->input);
    asb_buf_free(&s->brief_code);
}

static void write_python(scripts *s, const asb_grader *grader, const asb_harness *harness,
                         const asb_harness_field *own)
{
    ASB_AUTO_BUF asb_buf call = { 0 };
    asb_buf_add_str(&call, "harness['main']({");
    add_python_fields(&call, own);
    add_python_fields(&call, harness->fields);
    asb_buf_add_str(&call, "})\n");
    s->code.failed |= call.failed;

    /* A variable may choose another interpreter than the one that made the bytecode. */
    const asb_bytecode *bytecode = harness->job.env.count > 0 ? NULL : asb_bytecode_of(grader);
    asb_add_harness_loader(&s->code, harness->on_stdout ? &s->input : NULL, bytecode,
                           harness->role);
    asb_buf_add(&s->code, call.data, call.size);

    asb_add_harness_finder(&s->brief_code, harness->role);
    asb_buf_add(&s->brief_code, call.data, call.size);
}

static void add_node_fields(asb_buf *script, const asb_harness_field *fields)
{
    for (; fields->name; fields++) {
        json_auto_t *text = asb_json_bytes(fields->data, fields->size);
        ASB_AUTO_FREE char *literal = json_dumps(text, JSON_ENCODE_ANY);
        script->failed |= !literal;
        asb_buf_printf(script, "%s: %s, ", fields->name, literal ?: "");
    }
}

static void write_node(asb_buf *script, const asb_harness *harness, const asb_harness_field *own)
{
    asb_buf_add_str(script, asb_embedded_find("src/runner/grading/harness/together.js")->data);
    asb_buf_add_str(script, "main({");
    add_node_fields(script, own);
    add_node_fields(script, harness->fields);
    asb_buf_add_str(script, "});\n");
}

/* What went to the other sandbox is not output, and so cannot be too much of it. */
static void forget_stdout(asb_result *result, const asb_policy *policy)
{
    asb_buf_free(&result->out);
    if (!ASB_TAKE(result->stdout_truncated, false) ||
        result->errors.size > policy->output_bytes / 2)
        return;
    result->output_truncated = false;
    result->hits &= ~(uint32_t)ASB_HIT_OUTPUT;
    if (result->status == ASB_STATUS_OK && result->hits == 0)
        asb_strv_free(&result->hints);
}

int asb_harness_run(const asb_grader *grader, asb_harness *harness, asb_result **ret,
                    asb_error *err)
{
    watcher w = { harness, { MARK_START } };
    int r = asb_random_hex(w.mark + 1, MARK_SIZE);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot make a mark for the test's report");
    const asb_policy *policy = harness->policy;
    const asb_harness_field own[] = {
        { "mark", w.mark, MARK_SIZE },
        { "may_write", "1", !asb_mount_covers(policy, policy->workdir) },
        { 0 },
    };
    ASB_AUTO(scripts_free) scripts s = { 0 };
    if (asb_streq(harness->job.language, "node"))
        write_node(&s.code, harness, own);
    else
        write_python(&s, grader, harness, own);
    if (s.code.failed || s.input.failed || s.brief_code.failed)
        return asb_no_memory(err);

    asb_job job = harness->job;
    job.code = s.code;
    if (harness->on_stdout)
        job.input = s.input;
    if (s.brief_code.size > 0) {
        job.harnessed_code = &s.brief_code;
        job.harnessed_input = &harness->job.input;
    }
    job.output_private = job.output_private || !job.on_output;
    job.on_output = watch;
    job.output_userdata = &w;
    job.stream_capped = false;
    r = grader->run(grader->userdata, policy, &job, ret, err);
    if (r < 0)
        return r;
    remove_reports(&(*ret)->errors, w.mark);
    if (harness->on_stdout)
        forget_stdout(*ret, policy);
    return 0;
}

static asb_verdict verdict_of(asb_report report, bool exited_with_0)
{
    switch (report) {
    case ASB_REPORT_PASSED:
        return exited_with_0 ? ASB_VERDICT_PASSED : ASB_VERDICT_RUNTIME_ERROR;
    case ASB_REPORT_WRONG:
        return ASB_VERDICT_WRONG_ANSWER;
    case ASB_REPORT_INCOMPLETE:
        return ASB_VERDICT_INCOMPLETE;
    case ASB_REPORT_BAD_SYNTAX:
        return ASB_VERDICT_COMPILE_ERROR;
    case ASB_REPORT_TOO_LARGE:
        return ASB_VERDICT_OUTPUT_LIMIT;
    case ASB_REPORT_STARTED:
    case ASB_REPORT_CANDIDATE_GONE:
        return exited_with_0 ? ASB_VERDICT_INCOMPLETE : ASB_VERDICT_RUNTIME_ERROR;
    default:
        return ASB_VERDICT_RUNTIME_ERROR;
    }
}

void asb_harness_conclude(asb_report report, asb_result *result)
{
    const char *const look = "its stderr says more";
    result->needs_one_process = report == ASB_REPORT_NOT_APART;
    if (report == ASB_REPORT_NONE)
        asb_verdict_blame_us(result, look, "the interpreter ended before it ran anything");
    else if (report == ASB_REPORT_BAD_TEST)
        asb_verdict_blame_us(result, look, "the test itself cannot run");
    else if (report == ASB_REPORT_NO_TESTS)
        asb_verdict_blame_us(result, look, "the test checked nothing");
    else if (report == ASB_REPORT_NOT_APART)
        asb_verdict_blame_us(
            result, "give the test what it lacks in \"helpers\", or leave out \"entry_point\"",
            "the test needs more of the code than its entry point and plain data");
    else
        result->verdict = verdict_of(report, result->status == ASB_STATUS_OK);
}
