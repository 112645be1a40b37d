/* A benchmark's score. See score.h. */
#include "front/grade/score.h"

#include <inttypes.h>
#include <stdio.h>

int asb_score_set_ks(asb_score *score, const char *list, asb_error *err)
{
    enum { LONGEST = 9 };
    for (const char *at = list;; at++) {
        at += strspn(at, " ");
        const size_t digits = strspn(at, "0123456789");
        const uint64_t k = strtoull(at, NULL, 10);
        at += digits;
        if (digits == 0 || digits > LONGEST || k == 0 || (*at && *at != ',') ||
            score->k_count == ASB_SCORE_MOST_KS)
            return asb_usage(err, "write it as --k 1,10",
                             "--k takes up to %d numbers above 0, not '%s'", ASB_SCORE_MOST_KS,
                             list);
        score->ks[score->k_count++] = k;
        if (!*at)
            return 0;
    }
}

const asb_problem *asb_score_scarcest(const asb_score *score)
{
    const asb_problem *scarcest = NULL;
    for (size_t i = 0; i < score->set->count; i++) {
        const asb_problem *problem = &score->set->problems[i];
        if (problem->samples > 0 && (!scarcest || problem->samples < scarcest->samples))
            scarcest = problem;
    }
    return scarcest;
}

void asb_score_add(void *userdata, const asb_value *object, asb_job_outcome outcome)
{
    asb_score *score = userdata;
    asb_problem *problem = asb_set_find(score->set, asb_value_member(object, "id"));
    const asb_verdict verdict =
        outcome.verdict == ASB_VERDICT_NONE ? ASB_VERDICT_ERROR : outcome.verdict;
    score->by_verdict[verdict]++;
    if (verdict == ASB_VERDICT_ERROR)
        return;
    problem->graded++;
    problem->passed += verdict == ASB_VERDICT_PASSED;
    problem->weaker |= outcome.weaker;
}

/* 1 - C(n - c, k) / C(n, k): the chance that k of the n samples hold one of the c that passed. */
static double pass_at(uint64_t k, uint64_t n, uint64_t c)
{
    if (n - c < k)
        return 1;
    double all_fail = 1;
    for (uint64_t i = n - c + 1; i <= n; i++)
        all_fail *= 1 - (double)k / (double)i;
    return 1 - all_fail;
}

typedef struct {
    double value;
    uint64_t problems; /* that it is the mean of: errors can leave one with fewer than k samples */
} estimate;

static estimate mean_pass_at(const asb_set *set, uint64_t k)
{
    estimate mean = { 0 };
    for (const asb_problem *p = set->problems; p < set->problems + set->count; p++) {
        if (p->graded < k)
            continue;
        mean.value += pass_at(k, p->graded, p->passed);
        mean.problems++;
    }
    if (mean.problems > 0)
        mean.value /= (double)mean.problems;
    return mean;
}

typedef struct {
    uint64_t sampled, weaker;
} problem_counts;

static problem_counts count_problems(const asb_set *set)
{
    problem_counts counts = { 0 };
    for (const asb_problem *p = set->problems; p < set->problems + set->count; p++) {
        counts.sampled += p->samples > 0;
        counts.weaker += p->weaker;
    }
    return counts;
}

char *asb_score_to_json(const asb_score *score)
{
    const asb_set *set = score->set;
    json_auto_t *object = json_object();
    for (size_t i = 0; i < score->k_count; i++) {
        if (score->ks[i] > asb_score_scarcest(score)->samples)
            continue;
        char key[32];
        snprintf(key, sizeof key, "pass@%" PRIu64, score->ks[i]);
        const estimate mean = mean_pass_at(set, score->ks[i]);
        json_object_set_new(object, key, mean.problems > 0 ? json_real(mean.value) : json_null());
    }
    json_t *verdicts = json_object();
    for (asb_verdict verdict = ASB_VERDICT_PASSED; verdict <= ASB_VERDICT_ERROR; verdict++)
        json_object_set_new(verdicts, asb_verdict_name(verdict),
                            json_integer((json_int_t)score->by_verdict[verdict]));
    const problem_counts counts = count_problems(set);
    json_t *rest = json_pack("{sI,sI,sI,so,sI,sI}", "problems", (json_int_t)counts.sampled,
                             "samples", (json_int_t)set->samples, "errors",
                             (json_int_t)score->by_verdict[ASB_VERDICT_ERROR], "verdicts", verdicts,
                             "problems_with_weaker_check", (json_int_t)counts.weaker,
                             "problems_without_samples", (json_int_t)(set->count - counts.sampled));
    if (json_object_update_new(object, rest) < 0)
        return NULL;
    return json_dumps(object, JSON_REAL_PRECISION(15));
}

static void add_estimates(asb_buf *text, const asb_score *score, uint64_t sampled)
{
    for (size_t i = 0; i < score->k_count; i++) {
        if (score->ks[i] > asb_score_scarcest(score)->samples)
            continue;
        const estimate mean = mean_pass_at(score->set, score->ks[i]);
        asb_buf_printf(text, "pass@%" PRIu64 ": ", score->ks[i]);
        if (mean.problems == 0)
            asb_buf_add_str(text, "unknown, because of errors\n");
        else if (mean.problems < sampled)
            asb_buf_printf(text, "%.4f (errors leave out %" PRIu64 " of the problems)\n",
                           mean.value, sampled - mean.problems);
        else
            asb_buf_printf(text, "%.4f\n", mean.value);
    }
}

char *asb_score_to_text(const asb_score *score)
{
    const problem_counts counts = count_problems(score->set);
    const uint64_t samples = score->set->samples;
    ASB_AUTO_BUF asb_buf text = { 0 };
    add_estimates(&text, score, counts.sampled);
    asb_buf_printf(&text, "%" PRIu64 " sample%s of %" PRIu64 " problem%s", samples,
                   samples == 1 ? "" : "s", counts.sampled, counts.sampled == 1 ? "" : "s");
    asb_progress_add_verdicts(&text, score->by_verdict);
    asb_buf_printf(&text,
                   "\n%" PRIu64 " problem%s had only the weaker check, which a cheat can pass",
                   counts.weaker, counts.weaker == 1 ? "" : "s");
    return asb_buf_take(&text);
}
