/* Jobs with `cases`: one program, many inputs, and answers that are checked outside. */
#include "runner/cases.h"

#include "base/clock.h"
#include "provision/languages/language.h"
#include "runner/compare.h"

/* The job as one case's sandbox sees it: without any answer, and without the other inputs. */
static asb_job job_of_case(const asb_job *job, size_t index)
{
    asb_job one = *job;
    one.input = job->cases[index].input;
    one.stdin_fd = -1;
    one.cases = NULL;
    one.case_count = 0;
    one.id_json = one.meta_json = NULL;
    return one;
}

static bool passes(const asb_job *job, size_t index, const asb_result *result)
{
    /* What was cut from the middle may be what was wrong. */
    return result->status == ASB_STATUS_OK && !result->output_truncated &&
           asb_output_matches(job->compare, &result->out, &job->cases[index].expected);
}

/* The job takes the status of its first case that is not ok, unless a later one is an error. */
static bool take_status(asb_result *total, const asb_result *one)
{
    bool first_error = one->status == ASB_STATUS_ERROR && total->status != ASB_STATUS_ERROR;
    if (total->status != ASB_STATUS_OK && !first_error)
        return true;
    total->status = one->status;
    total->exit_code = one->exit_code;
    total->signal = one->signal;
    return !one->error || (total->error = strdup(one->error));
}

/* Takes `one`. */
static int add_case(asb_result *total, asb_result *one, asb_error *err)
{
    total->cases[total->case_count++] = one;
    total->passed += one->matched;
    total->backend = one->backend;
    total->enforced = one->enforced;
    total->warm = one->warm;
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
    return take_status(total, one) && !total->hints.failed ? 0 : asb_no_memory(err);
}

/* `program` is NULL unless the job was compiled. */
static int run_each(const asb_policy *policy, const asb_job *job, const asb_buf *program,
                    asb_run_fn *run, void *userdata, asb_result **ret, asb_error *err)
{
    ASB_AUTO_RESULT asb_result *total = asb_result_new(policy);
    if (!total || !(total->cases = calloc(job->case_count, sizeof(asb_result *))))
        return asb_no_memory(err);

    for (size_t i = 0; i < job->case_count; i++) {
        asb_job one = job_of_case(job, i);
        asb_result *result = NULL;
        int r = program ? asb_run_compiled(policy, &one, program, &result, err)
                        : run(userdata, policy, &one, &result, err);
        if (r < 0)
            return r;
        result->is_case = true;
        result->matched = passes(job, i, result);
        if ((r = add_case(total, result, err)) < 0)
            return r;
        if (job->stop_on_fail && !result->matched)
            break;
    }
    *ret = ASB_TAKE(total, NULL);
    return 0;
}

static bool copy_text(char **to, const char *from)
{
    free(*to);
    *to = from ? strdup(from) : NULL;
    return *to || !from;
}

int asb_run_cases(const asb_policy *policy, const asb_job *job, asb_run_fn *run, void *userdata,
                  asb_result **ret, asb_error *err)
{
    uint64_t start_ns = asb_now_ns();
    const asb_language *language = job->language ? asb_language_find(job->language, NULL) : NULL;
    bool compiled = language && language->compiler;

    ASB_AUTO_BUF asb_buf program = { 0 };
    ASB_AUTO_RESULT asb_result *total = NULL;
    int r = compiled ? asb_compile(policy, job, &program, &total, err) : 0;
    if (r == 0 && !total)
        r = run_each(policy, job, compiled ? &program : NULL, run, userdata, &total, err);
    if (r < 0)
        return r;

    if (!copy_text(&total->id_json, job->id_json) || !copy_text(&total->meta_json, job->meta_json))
        return asb_no_memory(err);
    total->has_cases = true;
    total->duration_ns = asb_now_ns() - start_ns;
    *ret = ASB_TAKE(total, NULL);
    return 0;
}
