/* Taking the rounds of `latency`, and pairing the samples. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "measure/latency/latency.h"

ASB_PRINTF(2, 3) static void warn(const asb_latency *study, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    study->notice(NULL, text);
}

/* POSIX fixes erand48's sequence, so a seed gives the same order on every host. */
static void shuffle(size_t *order, size_t count, unsigned short state[3])
{
    for (size_t i = count; i > 1; i--) {
        size_t other = (size_t)(erand48(state) * (double)i);
        order[other] = ASB_TAKE(order[i - 1], order[other]);
    }
}

static int warm_up(asb_latency *study, asb_latency_target *target, asb_error *err)
{
    if (target->ablated && study->targets[target->whole].left_out) {
        target->left_out = true;
        return 0;
    }
    double unused;
    int r = target->left_out ? 0 : asb_latency_sample(study, target, &unused, err);
    if (r == 0 || r == -ECANCELED || !target->optional)
        return r;
    warn(study, "warning: leaving out %s", err->message);
    target->left_out = true;
    return 0;
}

static int take_round(asb_latency *study, const size_t *order, uint64_t round, asb_error *err)
{
    int r = 0;
    for (size_t i = 0; i < study->target_count && r == 0; i++) {
        asb_latency_target *target = &study->targets[order[i]];
        if (!target->left_out)
            r = asb_latency_sample(study, target, &target->samples[round], err);
    }
    return r;
}

/* A round with a failed run is taken again in whole, so that its samples are still pairs. */
static int take_rounds(asb_latency *study, asb_error *err)
{
    ASB_AUTO_FREE size_t *order = calloc(study->target_count, sizeof *order);
    if (!order)
        return asb_no_memory(err);
    for (size_t i = 0; i < study->target_count; i++)
        order[i] = i;
    unsigned short state[3] = { 0x330e, study->seed & 0xffff, study->seed >> 16 & 0xffff };
    bool progress = isatty(STDERR_FILENO);

    for (uint64_t round = 0; round < study->rounds;) {
        if (progress)
            fprintf(stderr, "round %" PRIu64 " of %" PRIu64 "\r", round + 1, study->rounds);
        shuffle(order, study->target_count, state);
        int r = take_round(study, order, round, err);
        if (progress)
            fputs("\033[K", stderr);
        if (r == 0)
            round++;
        else if (r == -ECANCELED || ++study->discarded_rounds > 3 + study->rounds / 10)
            return r;
        else
            warn(study, "warning: taking round %" PRIu64 " again: %s", round + 1, err->message);
    }
    return 0;
}

static int add_pair(asb_latency *study, const asb_latency_target *a, const asb_latency_target *b)
{
    if (a->left_out || b->left_out)
        return 0;
    asb_latency_pair *pair = &study->pairs[study->pair_count++];
    *pair = (asb_latency_pair){ a, b };
    return asb_stats_compare(a->samples, b->samples, study->rounds, &pair->stats);
}

/* Each target against those named before it, and against itself less each protection. */
static int analyse(asb_latency *study, asb_error *err)
{
    study->pairs = calloc(study->target_count * study->target_count, sizeof *study->pairs);
    int r = study->pairs ? 0 : -ENOMEM;
    for (size_t i = 0; i < study->target_count && r == 0; i++) {
        asb_latency_target *target = &study->targets[i];
        r = asb_stats_summarize(target->samples, study->rounds, &target->summary);
        if (r == 0 && target->ablated)
            r = add_pair(study, &study->targets[target->whole], target);
        for (size_t earlier = 0; earlier < i && !target->ablated && r == 0; earlier++)
            if (!study->targets[earlier].ablated)
                r = add_pair(study, target, &study->targets[earlier]);
    }
    return r < 0 ? asb_fail_errno(err, r, "cannot compare the samples") : 0;
}

int asb_latency_measure(asb_latency *study, asb_error *err)
{
    int r = 0;
    for (int round = 0; round < ASB_LATENCY_WARM_UPS; round++)
        for (size_t i = 0; i < study->target_count && r == 0; i++)
            r = warm_up(study, &study->targets[i], err);
    if (r < 0)
        return r;

    bool any = false;
    for (size_t i = 0; i < study->target_count; i++)
        any |= !study->targets[i].left_out;
    if (!any)
        return asb_fail(err, -ENOENT, "'agent-sandbox doctor' says why", "no target can run here");
    r = take_rounds(study, err);
    return r < 0 ? r : analyse(study, err);
}
