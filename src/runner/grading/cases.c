/* Jobs with `cases`: one program, many inputs, and answers that are checked outside its sandbox. */
#include "runner/grading/compare.h"
#include "runner/grading/steps.h"
#include "sandbox/capture.h"

/* Every case's result is held until the last has run. */
static const uint64_t quiet_output_bytes = ASB_MIB;

typedef struct {
    const asb_grader *grader;
    const asb_policy *policy;
    const asb_job *job;
    asb_build build;
    asb_checker checker;
} series;

static void series_free(series *s)
{
    asb_build_free(&s->build);
    asb_build_free(&s->checker.build);
}

/* The verdict that does not depend on the answer, or ASB_VERDICT_NONE. */
static asb_verdict verdict_of_run(const series *s, const asb_result *result)
{
    /* What was cut from the middle may be what was wrong. */
    bool cut = s->policy->quiet_cases ? result->stdout_truncated : result->output_truncated;
    asb_verdict limit = asb_verdict_of_limits(result);
    if (cut && limit != ASB_VERDICT_ERROR)
        return ASB_VERDICT_OUTPUT_LIMIT;
    if (limit != ASB_VERDICT_NONE || result->status == ASB_STATUS_OK)
        return limit;
    if (asb_is_python_syntax_error(s->job, result))
        return ASB_VERDICT_COMPILE_ERROR;
    return ASB_VERDICT_RUNTIME_ERROR;
}

static int run_on_input(const series *s, const asb_job_case *one, asb_result **ret, asb_error *err)
{
    asb_job job = asb_job_ungraded(s->job);
    job.input = one->input;
    job.stdin_fd = -1;
    job.executable = &s->build.executable;
    if (one->timeout_ms > 0)
        job.timeout_ms = one->timeout_ms;
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = s->grader->run(s->grader->userdata, s->policy, &job, &result, err);
    if (r < 0)
        return r;

    result->verdict = verdict_of_run(s, result);
    if (result->verdict == ASB_VERDICT_NONE && s->job->checker) {
        r = asb_checker_judge(&s->checker, one, result, err);
    } else if (result->verdict == ASB_VERDICT_NONE) {
        bool same = asb_output_matches(job.compare, job.tolerance, &result->out, &one->expected);
        result->verdict = same ? ASB_VERDICT_PASSED : ASB_VERDICT_WRONG_ANSWER;
    }
    if (r == 0)
        *ret = ASB_TAKE(result, NULL);
    return r;
}

static void shorten(asb_result *result, asb_buf *stream)
{
    if (result->verdict == ASB_VERDICT_PASSED)
        asb_buf_free(stream);
    if (stream->size <= quiet_output_bytes)
        return;
    asb_capture capture = { .limit = quiet_output_bytes };
    asb_capture_add(&capture, stream->data, stream->size);
    asb_capture_finish(&capture, stream);
    result->output_truncated = true;
}

/* The job fails as its first case that does, unless a later one is an error. */
static bool take_failure(asb_result *total, const asb_result *one)
{
    if (total->verdict == ASB_VERDICT_PASSED || one->verdict == ASB_VERDICT_ERROR)
        total->verdict = one->verdict;
    bool first_error = one->status == ASB_STATUS_ERROR && total->status != ASB_STATUS_ERROR;
    if (total->status != ASB_STATUS_OK && !first_error)
        return true;
    total->status = one->status;
    total->exit_code = one->exit_code;
    total->signal = one->signal;
    return !one->error || (total->error = strdup(one->error));
}

int asb_result_include(asb_result *total, const asb_result *one, asb_error *err)
{
    total->backend = one->backend;
    total->enforced = one->enforced;
    total->warm = one->warm;
    total->reused |= one->reused;
    total->needs_one_process |= one->needs_one_process;
    total->timed_out |= one->timed_out;
    total->out_of_memory |= one->out_of_memory;
    total->output_truncated |= one->output_truncated;
    total->hits |= one->hits;
    total->program_ns += one->program_ns;
    total->cpu_ns += one->cpu_ns;
    total->peak_memory_bytes = ASB_MAX(total->peak_memory_bytes, one->peak_memory_bytes);
    for (size_t i = 0; i < one->hints.count; i++)
        if (!asb_strv_contains(&total->hints, one->hints.items[i]))
            asb_strv_add(&total->hints, one->hints.items[i]);
    return take_failure(total, one) && !total->hints.failed ? 0 : asb_no_memory(err);
}

static int add_case(const series *s, const asb_job_case *one, asb_result *total, asb_error *err)
{
    asb_result *result = NULL;
    int r = s->job->entry_point ? asb_grade_apart(s->grader, s->policy, s->job, one, &result, err)
                                : run_on_input(s, one, &result, err);
    if (r < 0)
        return r;
    total->cases[total->case_count++] = result;
    total->passed += result->verdict == ASB_VERDICT_PASSED;
    result->is_case = true;
    free(ASB_TAKE(result->id_json, NULL));
    if (s->policy->quiet_cases) {
        shorten(result, &result->out);
        shorten(result, &result->errors);
    }
    return asb_result_include(total, result, err);
}

static int run_each(const series *s, asb_result **ret, asb_error *err)
{
    const asb_job *job = s->job;
    ASB_AUTO_RESULT asb_result *total = asb_result_new(s->policy);
    if (!total || !(total->cases = calloc(job->case_count, sizeof(asb_result *))))
        return asb_no_memory(err);
    total->verdict = ASB_VERDICT_PASSED;
    for (size_t i = 0; i < job->case_count; i++) {
        int r = add_case(s, &job->cases[i], total, err);
        if (r < 0)
            return r;
        if (job->stop_on_fail && total->verdict != ASB_VERDICT_PASSED)
            break;
    }
    *ret = ASB_TAKE(total, NULL);
    return 0;
}

/* Only the longest can be above the policy's. */
static int check_timeouts(const asb_policy *policy, const asb_job *job, asb_error *err)
{
    asb_job longest = ASB_JOB_EMPTY;
    for (size_t i = 0; i < job->case_count; i++)
        longest.timeout_ms = ASB_MAX(longest.timeout_ms, job->cases[i].timeout_ms);
    ASB_AUTO_POLICY asb_policy *narrow = NULL;
    return longest.timeout_ms > 0 ? asb_job_narrow_policy(&longest, policy, &narrow, err) : 0;
}

int asb_grade_cases(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                    asb_result **ret, asb_error *err)
{
    ASB_AUTO(series_free) series s = { grader, policy, job, .checker = { grader, job } };
    asb_result *total = NULL;
    int r = check_timeouts(grader->policy, job, err);
    if (r == 0 && job->checker)
        r = asb_checker_prepare(&s.checker, &total, err);
    if (r == 0 && !total) {
        r = asb_grader_compile(grader, policy, job, &s.build, err);
        total = ASB_TAKE(s.build.failure, NULL);
    }
    if (r == 0 && total) /* nothing ran */
        total->verdict = asb_verdict_of_limits(total) ?: ASB_VERDICT_ERROR;
    else if (r == 0)
        r = run_each(&s, &total, err);
    if (r < 0)
        return r;
    total->has_cases = true;
    *ret = total;
    return 0;
}
