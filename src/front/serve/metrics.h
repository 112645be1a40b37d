/* What the server remembers of its work: counters, and a summary of the latest runs. */
#pragma once

#include <pthread.h>

#include "front/serve/serve.h"
#include "sandbox/result.h"

enum { ASB_RECENT_RUNS = 50, ASB_DURATION_BUCKETS = 12, ASB_HTTP_STATUSES = 600 };

typedef struct {
    pthread_mutex_t lock;
    uint64_t answers[ASB_HTTP_STATUSES];
    uint64_t runs[ASB_SERVE_MOST_PROFILES][ASB_STATUS_ERROR + 1];
    uint64_t run_count, warm_count, duration_sum_ns;
    uint64_t at_most[ASB_DURATION_BUCKETS];
    json_t *recent[ASB_RECENT_RUNS]; /* a ring, indexed by run_count */
} asb_metrics;

#define ASB_METRICS_INIT ((asb_metrics){ .lock = PTHREAD_MUTEX_INITIALIZER })

void asb_metrics_add_answer(asb_metrics *metrics, unsigned status);
void asb_metrics_add_run(asb_metrics *metrics, size_t offer_index, const asb_result *result);
void asb_metrics_free(asb_metrics *metrics);
