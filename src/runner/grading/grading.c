/* Giving a job its verdict: which kinds of check it has, and how they add up. */
#include "base/clock.h"
#include "base/text.h"
#include "core/policy/reach.h"
#include "runner/grading/harness.h"
#include "runner/grading/steps.h"

asb_job asb_job_ungraded(const asb_job *job)
{
    asb_job plain = *job;
    plain.cases = NULL;
    plain.case_count = 0;
    plain.test = plain.helpers = (asb_buf){ 0 };
    plain.entry_point = plain.meta_json = NULL;
    plain.checker = NULL;
    return plain;
}

int asb_grader_compile(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                       asb_build *ret, asb_error *err)
{
    const asb_run_options options = { .step = grader->run, .userdata = grader->userdata };
    return asb_compile(policy, job, &options, ret, err);
}

static int grade_together(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                          asb_result **ret, asb_error *err)
{
    const asb_harness_field fields[] = {
        { "code", job->code.data, job->code.size },
        { "test", job->test.data, job->test.size },
        { 0 },
    };
    asb_harness harness = { ASB_HARNESS_TOGETHER, fields, policy, asb_job_ungraded(job) };
    int r = asb_harness_run(grader, &harness, ret, err);
    if (r < 0)
        return r;
    (*ret)->verdict = asb_verdict_of_limits(*ret);
    if ((*ret)->verdict == ASB_VERDICT_NONE)
        asb_harness_conclude(harness.report, *ret);
    return 0;
}

static int grade_test(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                      asb_result **ret, asb_error *err)
{
    if (job->entry_point)
        return asb_grade_apart(grader, policy, job, NULL, ret, err);
    return grade_together(grader, policy, job, ret, err);
}

static int add_test(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                    asb_result *total, asb_error *err)
{
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = grade_test(grader, policy, job, &result, err);
    if (r < 0)
        return r;
    asb_buf_free(&total->out);
    asb_buf_free(&total->errors);
    total->out = ASB_TAKE(result->out, (asb_buf){ 0 });
    total->errors = ASB_TAKE(result->errors, (asb_buf){ 0 });
    return asb_result_include(total, result, err);
}

/* An entry point and a checker each promise a sandbox that the candidate cannot reach. */
static int check_apart(const asb_policy *policy, const asb_job *job, asb_error *err)
{
    const char *key = job->entry_point ? "entry_point" : "checker";
    if (!job->entry_point && !job->checker)
        return 0;
    if (policy->level == ASB_LEVEL_NONE)
        return asb_usage(err, "use the judge profile",
                         "\"%s\" needs sandboxes with walls, and '%s' has none", key,
                         policy->profile);
    if (asb_policy_has_writable_mount(policy))
        return asb_usage(err, "mount it read-only",
                         "with a writable mount, the code could reach what \"%s\" runs", key);
    return 0;
}

static bool copy_text(char **to, const char *from)
{
    free(*to);
    *to = from ? strdup(from) : NULL;
    return *to || !from;
}

static int label(asb_result *result, const asb_job *job, asb_error *err)
{
    for (size_t i = 0; i < job->unknown_case_keys.count; i++) {
        const char *key = job->unknown_case_keys.items[i];
        char shown[128];
        asb_strv_printf(&result->hints, "A case has the unknown key '%s', which was ignored.",
                        asb_escape(shown, sizeof shown, key, strlen(key)));
    }
    if (!copy_text(&result->id_json, job->id_json) ||
        !copy_text(&result->meta_json, job->meta_json))
        return asb_no_memory(err);
    return 0;
}

int asb_grade(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
              asb_result **ret, asb_error *err)
{
    uint64_t start_ns = asb_now_ns();
    int r = check_apart(policy, job, err);
    if (r < 0)
        return r;
    ASB_AUTO_RESULT asb_result *result = NULL;
    r = job->case_count > 0 ? asb_grade_cases(grader, policy, job, &result, err)
                            : grade_test(grader, policy, job, &result, err);
    if (r < 0)
        return r;
    bool stopped = job->stop_on_fail && result->verdict != ASB_VERDICT_PASSED;
    if (job->case_count > 0 && job->test.size > 0 && !stopped)
        r = add_test(grader, policy, job, result, err);
    if (r == 0)
        r = label(result, job, err);
    if (r < 0)
        return r;
    result->duration_ns = asb_now_ns() - start_ns;
    *ret = ASB_TAKE(result, NULL);
    return 0;
}
