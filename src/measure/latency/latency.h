/* The parts of `agent-sandbox latency`: targets, the paired measurement and its reports. */
#pragma once

#include "agent_sandbox/runner.h"
#include "core/policy/policy.h"
#include "measure/statistics/stats.h"
#include "sandbox/job.h"

#define ASB_LATENCY_WARM_UPS 2

typedef struct {
    char *name;
    asb_policy *policy; /* NULL for --wrap */
    asb_runner *runner; /* for PROFILE@warm */
    asb_strv command;   /* for --wrap */
    bool optional;      /* it is left out, with a warning, when it cannot run */

    /* For --ablate: the index of the target that this one equals but for one protection. */
    bool ablated;
    size_t whole;
    asb_protection without;

    /* Filled as it runs. */
    const char *backend;
    bool left_out;
    double *samples; /* seconds, in round order */
    asb_summary summary;
} asb_latency_target;

typedef struct {
    const asb_latency_target *a, *b;
    asb_paired stats;
} asb_latency_pair;

typedef struct {
    uint64_t rounds, seed;
    asb_notice_fn *notice; /* gets its own warnings and those of its policies */
    asb_job *job;
    asb_latency_target *targets;
    size_t target_count;
    asb_latency_pair *pairs;
    size_t pair_count;
    uint64_t discarded_rounds;
} asb_latency;

/* Prepares the program that every target runs. */
int asb_latency_init(asb_latency *study, int cancel_fd, asb_error *err);
void asb_latency_free(asb_latency *study);

/* Adds PROFILE[@BACKEND] and, with `ablate`, one more target for each of its protections. */
int asb_latency_add_profile(asb_latency *study, const char *name, bool optional, bool ablate,
                            asb_error *err);

/* Adds [NAME=]COMMAND. */
int asb_latency_add_wrap(asb_latency *study, const char *wrap, asb_error *err);

/* Times one run. It fails unless the program gave the right answer. */
int asb_latency_sample(const asb_latency *study, asb_latency_target *target, double *ret_seconds,
                       asb_error *err);

/* Warms up, takes every round, and fills in the summaries and pairs. */
int asb_latency_measure(asb_latency *study, asb_error *err);

void asb_latency_print(const asb_latency *study);

/* The report as JSON text for free(), or NULL. */
char *asb_latency_to_json(const asb_latency *study);
