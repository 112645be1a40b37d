/*
 * Quantiles, the Hodges-Lehmann estimate with its Wilcoxon interval, and the sign test. It does
 * without libm, which every `run` would otherwise have to load.
 */
#include "measure/statistics/stats.h"

#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TAIL 0.025                 /* each side of a 95% interval */
#define Z_TAIL 1.959963984540054   /* the normal quantile that leaves TAIL above it */
#define Z_POWER 0.8416212335729143 /* the one for 80% power */

/* The exact null distribution costs n^3 steps; past this size the normal one is as good. */
#define EXACT_MAX_PAIRS 300

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The values of a minus b in ascending order; b may be NULL. The caller frees them. */
static int sorted_differences(const double *a, const double *b, size_t n, double **ret)
{
    if (n == 0)
        return -EINVAL;
    double *values = calloc(n, sizeof *values);
    if (!values)
        return -ENOMEM;
    for (size_t i = 0; i < n; i++) {
        values[i] = b ? a[i] - b[i] : a[i];
        if (!isfinite(values[i])) {
            free(values);
            return -EINVAL;
        }
    }
    qsort(values, n, sizeof *values, compare_doubles);
    *ret = values;
    return 0;
}

double asb_stats_quantile(const double *sorted, size_t n, double q)
{
    double position = q * (double)(n - 1);
    size_t below = (size_t)position;
    if (below + 1 >= n)
        return sorted[n - 1];
    return sorted[below] + (position - (double)below) * (sorted[below + 1] - sorted[below]);
}

int asb_stats_summarize(const double *samples, size_t n, asb_summary *ret)
{
    double *sorted;
    int r = sorted_differences(samples, NULL, n, &sorted);
    if (r < 0)
        return r;
    *ret = (asb_summary){
        .min = sorted[0],
        .median = asb_stats_quantile(sorted, n, 0.5),
        .p95 = asb_stats_quantile(sorted, n, 0.95),
        .p99 = asb_stats_quantile(sorted, n, 0.99),
        .max = sorted[n - 1],
    };
    free(sorted);
    return 0;
}

/* Doubles and these keys sort alike, so bisecting keys finds an exact double in 64 steps. */
#define SIGN_BIT (UINT64_C(1) << 63)

static uint64_t key_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static double value_of(uint64_t key)
{
    uint64_t bits = key & SIGN_BIT ? key & ~SIGN_BIT : ~key;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* How many Walsh averages (d[i] + d[j]) / 2, i <= j, are at most `limit`. */
static uint64_t walsh_count(const double *sorted, size_t n, double limit)
{
    uint64_t count = 0;
    size_t end = n;
    for (size_t i = 0; i < end; i++) {
        while (end > i && (sorted[i] + sorted[end - 1]) / 2 > limit)
            end--;
        count += end - i;
    }
    return count;
}

/* The rank-th smallest Walsh average, counting from 1, without storing all n(n+1)/2 of them. */
static double walsh_select(const double *sorted, size_t n, uint64_t rank)
{
    uint64_t low = key_of(sorted[0]);
    uint64_t high = key_of(sorted[n - 1]);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (walsh_count(sorted, n, value_of(middle)) >= rank)
            high = middle;
        else
            low = middle + 1;
    }
    return value_of(low) + 0.0; /* turns -0 into 0 */
}

/* Newton's method, for value >= 1. From above, it falls until it is exact. */
static double square_root(double value)
{
    double root = value;
    while ((root + value / root) / 2 < root)
        root = (root + value / root) / 2;
    return root;
}

/*
 * The interval runs from the k-th smallest to the k-th largest Walsh average, where k is how many
 * values of the signed-rank statistic fit in the lower tail. Ties and zeros only widen its
 * coverage, so the distribution for distinct values serves for them too.
 */
static int interval_rank(size_t n, uint64_t *ret)
{
    double count = (double)n;
    if (n > EXACT_MAX_PAIRS) {
        double mean = count * (count + 1) / 4;
        double deviation = square_root(count * (count + 1) * (2 * count + 1) / 24);
        *ret = (uint64_t)(mean - Z_TAIL * deviation + 0.5);
        return 0;
    }

    size_t half = n * (n + 1) / 4;
    double *chance = calloc(half + 1, sizeof *chance);
    if (!chance)
        return -ENOMEM;
    chance[0] = 1;
    for (size_t rank = 1; rank <= n; rank++)
        for (size_t sum = half + 1; sum-- > 0;)
            chance[sum] = (chance[sum] + (sum >= rank ? chance[sum - rank] : 0)) / 2;

    size_t k = 0;
    double tail = chance[0];
    while (tail <= TAIL && k < half)
        tail += chance[++k];
    free(chance);
    *ret = k;
    return 0;
}

static double sign_test(const double *differences, size_t n)
{
    size_t above = 0;
    size_t below = 0;
    for (size_t i = 0; i < n; i++) {
        above += differences[i] > 0;
        below += differences[i] < 0;
    }
    size_t trials = above + below;
    size_t rarer = above < below ? above : below;

    /* The tail is sum * 2^exponent, because 2^-trials alone underflows long before it does. */
    int exponent = -(int)trials;
    double coefficient = 1;
    double sum = 1;
    for (size_t k = 0; k < rarer; k++) {
        coefficient *= (double)(trials - k) / (double)(k + 1);
        int shift;
        sum = frexp(sum + coefficient, &shift);
        coefficient = ldexp(coefficient, -shift);
        exponent += shift;
    }
    double p = ldexp(sum, exponent + 1);
    return p < 1 ? p : 1;
}

int asb_stats_compare(const double *a, const double *b, size_t n, asb_paired *ret)
{
    uint64_t k;
    int r = interval_rank(n, &k);
    if (r < 0)
        return r;
    double *d;
    r = sorted_differences(a, b, n, &d);
    if (r < 0)
        return r;

    uint64_t total = (uint64_t)n * (n + 1) / 2;
    *ret = (asb_paired){
        .estimate = (walsh_select(d, n, (total + 1) / 2) + walsh_select(d, n, total / 2 + 1)) / 2,
        .bounded = k > 0,
        .ci_low = k > 0 ? walsh_select(d, n, k) : -INFINITY,
        .ci_high = k > 0 ? walsh_select(d, n, total + 1 - k) : INFINITY,
        .sign_test_p = sign_test(d, n),
    };
    /* The interval's width gives the estimate's standard error without assuming a distribution. */
    double standard_error = (ret->ci_high - ret->ci_low) / (2 * Z_TAIL);
    ret->min_detectable = (Z_TAIL + Z_POWER) * standard_error;
    free(d);
    return 0;
}
