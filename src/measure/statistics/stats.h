/* Distribution-free statistics for timings taken in pairs. No I/O; safe from any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* With fewer pairs than this, no rank interval reaches 95% confidence. */
#define ASB_STATS_MIN_PAIRS 6

typedef struct {
    double min, median, p95, p99, max;
} asb_summary;

/* What n pairs say about `a` minus `b`. */
typedef struct {
    double estimate;        /* Hodges-Lehmann: the median of the Walsh averages */
    bool bounded;           /* false below ASB_STATS_MIN_PAIRS; the next three are then infinite */
    double ci_low, ci_high; /* the 95% interval that inverts Wilcoxon's signed-rank test */
    double min_detectable;  /* the shift that this many pairs, this noisy, reveal 80% of the time */
    double sign_test_p;     /* exact and two-sided; equal pairs are left out */
} asb_paired;

/* The q-quantile of n > 0 ascending values, interpolating linearly between neighbours. */
double asb_stats_quantile(const double *sorted, size_t n, double q);

/* These return 0, -EINVAL when there is no sample or one is not finite, or -ENOMEM. */
int asb_stats_summarize(const double *samples, size_t n, asb_summary *ret);
int asb_stats_compare(const double *a, const double *b, size_t n, asb_paired *ret);
