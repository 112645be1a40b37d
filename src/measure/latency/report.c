/* The results of `latency`, for a terminal and as JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/text.h"
#include "core/policy/json.h"
#include "measure/latency/latency.h"

#define CHART_WIDTH 28

typedef struct {
    char text[256];
} label;

static label name_of(const asb_latency_target *target)
{
    label out;
    asb_escape(out.text, sizeof out.text, target->name, strlen(target->name));
    return out;
}

static const asb_latency_target *end_of_targets(const asb_latency *study)
{
    return study->targets + study->target_count;
}

static const asb_latency_pair *end_of_pairs(const asb_latency *study)
{
    return study->pairs + study->pair_count;
}

static bool differs(const asb_paired *stats)
{
    return stats->ci_low > 0 || stats->ci_high < 0;
}

static void add_conclusion(asb_buf *out, const asb_latency_pair *pair)
{
    const asb_paired *stats = &pair->stats;
    if (!stats->bounded)
        asb_buf_printf(out, "Nothing can be concluded from fewer than %d rounds.",
                       ASB_STATS_MIN_PAIRS);
    else if (differs(stats))
        asb_buf_printf(out, "%s is %s than %s, by %.2f to %.2f ms.", name_of(pair->a).text,
                       stats->estimate > 0 ? "slower" : "faster", name_of(pair->b).text,
                       1e3 * ASB_MIN(fabs(stats->ci_low), fabs(stats->ci_high)),
                       1e3 * ASB_MAX(fabs(stats->ci_low), fabs(stats->ci_high)));
    else
        asb_buf_printf(out,
                       "No difference was found, though one under %.2f ms could have been missed.",
                       1e3 * stats->min_detectable);
}

static void print_bar(const asb_summary *summary, double scale)
{
    int solid = ASB_MAX(1, (int)(summary->median / scale * CHART_WIDTH + 0.5));
    int faint = (int)(summary->p95 / scale * CHART_WIDTH + 0.5);
    for (int column = 0; column < ASB_MAX(solid, faint); column++)
        putchar(column < solid ? '#' : '-');
    putchar('\n');
}

static void print_targets(const asb_latency *study)
{
    int width = (int)strlen("target");
    double scale = 0;
    for (const asb_latency_target *target = study->targets; target < end_of_targets(study);
         target++) {
        if (target->left_out || target->ablated)
            continue;
        width = ASB_MAX(width, (int)strlen(name_of(target).text));
        scale = ASB_MAX(scale, target->summary.p95);
    }
    printf("%-*s %9s %9s %9s  # to the median, - to p95\n", width, "target", "median", "p95",
           "p99");
    for (const asb_latency_target *target = study->targets; target < end_of_targets(study);
         target++) {
        if (target->left_out || target->ablated)
            continue;
        const asb_summary *summary = &target->summary;
        printf("%-*s %9.2f %9.2f %9.2f  ", width, name_of(target).text, 1e3 * summary->median,
               1e3 * summary->p95, 1e3 * summary->p99);
        print_bar(summary, scale);
    }
}

static void print_pair(const asb_latency_pair *pair)
{
    const asb_paired *stats = &pair->stats;
    printf("\n%s minus %s: %+.2f ms\n  ", name_of(pair->a).text, name_of(pair->b).text,
           1e3 * stats->estimate);
    if (stats->bounded)
        printf("95%% interval %+.2f to %+.2f, smallest detectable %.2f, ", 1e3 * stats->ci_low,
               1e3 * stats->ci_high, 1e3 * stats->min_detectable);
    ASB_AUTO_BUF asb_buf conclusion = { 0 };
    add_conclusion(&conclusion, pair);
    printf("sign test p = %.2g\n  %s\n", stats->sign_test_p, asb_buf_str(&conclusion));
}

static void print_prices(const asb_latency *study, const asb_latency_target *whole)
{
    bool any = false;
    for (const asb_latency_pair *pair = study->pairs; pair < end_of_pairs(study); pair++) {
        if (pair->a != whole || !pair->b->ablated)
            continue;
        if (!ASB_TAKE(any, true))
            printf("\nWhat each protection adds to %s:\n%-18s %7s  %18s  %10s\n",
                   name_of(whole).text, "protection", "cost", "95% interval", "detectable");
        const asb_paired *stats = &pair->stats;
        printf("%-18s %+7.2f  %+7.2f to %+7.2f  %10.2f%s\n", asb_protection_name(pair->b->without),
               1e3 * stats->estimate, 1e3 * stats->ci_low, 1e3 * stats->ci_high,
               1e3 * stats->min_detectable, differs(stats) ? "  *" : "");
    }
    if (any)
        puts("* The interval excludes 0; by chance alone, one row in 20 does. Protections share\n"
             "  work, so their costs do not add up.");
}

void asb_latency_print(const asb_latency *study)
{
    printf("Milliseconds to run one line of Python, over %" PRIu64 " rounds (seed %" PRIu64 ")\n\n",
           study->rounds, study->seed);
    print_targets(study);
    for (const asb_latency_pair *pair = study->pairs; pair < end_of_pairs(study); pair++)
        if (!pair->b->ablated)
            print_pair(pair);
    for (const asb_latency_target *target = study->targets; target < end_of_targets(study);
         target++)
        print_prices(study, target);
    if (study->discarded_rounds > 0)
        printf("\nRounds that had a failed run and were taken again: %" PRIu64 "\n",
               study->discarded_rounds);
}

/* JSON has no infinity. */
static json_t *seconds_json(double seconds)
{
    return isfinite(seconds) ? json_real(seconds) : json_null();
}

static json_t *target_json(const asb_latency_target *target, uint64_t rounds)
{
    json_auto_t *samples = json_array();
    for (uint64_t round = 0; round < rounds; round++)
        if (json_array_append_new(samples, json_real(target->samples[round])) < 0)
            return NULL;
    return json_pack("{so ss? ss* sf sf sf sO}", "name", asb_json_text(target->name), "backend",
                     target->backend, "without",
                     target->ablated ? asb_protection_name(target->without) : NULL, "median_s",
                     target->summary.median, "p95_s", target->summary.p95, "p99_s",
                     target->summary.p99, "samples_s", samples);
}

static json_t *pair_json(const asb_latency_pair *pair)
{
    const asb_paired *stats = &pair->stats;
    ASB_AUTO_BUF asb_buf conclusion = { 0 };
    add_conclusion(&conclusion, pair);
    return json_pack("{so so sf s[oo] sf so ss}", "a", asb_json_text(pair->a->name), "b",
                     asb_json_text(pair->b->name), "estimate_s", stats->estimate, "ci95_s",
                     seconds_json(stats->ci_low), seconds_json(stats->ci_high), "sign_test_p",
                     stats->sign_test_p, "min_detectable_s", seconds_json(stats->min_detectable),
                     "conclusion", asb_buf_str(&conclusion));
}

char *asb_latency_to_json(const asb_latency *study)
{
    json_auto_t *targets = json_array();
    json_auto_t *pairs = json_array();
    for (const asb_latency_target *target = study->targets; target < end_of_targets(study);
         target++)
        if (!target->left_out &&
            json_array_append_new(targets, target_json(target, study->rounds)) < 0)
            return NULL;
    for (const asb_latency_pair *pair = study->pairs; pair < end_of_pairs(study); pair++)
        if (json_array_append_new(pairs, pair_json(pair)) < 0)
            return NULL;

    struct utsname host;
    uname(&host);
    char date[32];
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
    json_auto_t *report =
        json_pack("{si ss s{so sI} sI sI sI sO sO}", "format", 1, "date", date, "host", "kernel",
                  asb_json_text(host.release), "uid", (json_int_t)geteuid(), "rounds",
                  (json_int_t)study->rounds, "seed", (json_int_t)study->seed, "discarded_rounds",
                  (json_int_t)study->discarded_rounds, "targets", targets, "pairs", pairs);
    return report ? json_dumps(report, JSON_INDENT(1) | JSON_REAL_PRECISION(12)) : NULL;
}
