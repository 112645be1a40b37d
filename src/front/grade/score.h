/* Adding up a benchmark's verdicts, and printing its pass@k. */
#pragma once

#include "front/batch/batch.h"
#include "front/grade/set.h"

enum { ASB_SCORE_MOST_KS = 16 };

typedef struct {
    asb_set *set;
    uint64_t ks[ASB_SCORE_MOST_KS];
    size_t k_count;
    uint64_t by_verdict[ASB_VERDICT_ERROR + 1];
} asb_score;

/* Reads a list such as "1,10". */
int asb_score_set_ks(asb_score *score, const char *list, asb_error *err);

/* The problem that has the fewest samples, of those that have any. No k may be above that. */
const asb_problem *asb_score_scarcest(const asb_score *score);

/* `userdata` is an asb_score. */
asb_batch_tally_fn asb_score_add;

/* These return NULL without memory. */
char *asb_score_to_json(const asb_score *score);
char *asb_score_to_text(const asb_score *score);
