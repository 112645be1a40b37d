/* Scoring one target: each attack's control, its repetitions, and the same with protections off. */
#pragma once

#include "measure/chaos/judge.h"

typedef struct {
    const chaos_catalogue *catalogue;
    uint64_t reps;
    bool ablate;
    int cancel_fd;
    int report_fd; /* gets one line of JSON for each cell, or one {"error"} */
} chaos_orders;

/* Builds the arena and scores the target, in a process that exists for nothing else. */
_Noreturn void chaos_score(const chaos_target *target, const chaos_orders *orders);
