/* A benchmark in HumanEval's form: its problems, and the samples that are joined to them. */
#pragma once

#include <stdatomic.h>

#include "core/policy/policy.h"
#include "front/grade/records.h"

/* What is found out about a problem when a sample first raises the question. */
typedef enum { ASB_NOT_ASKED, ASB_YES, ASB_NO } asb_finding;

typedef struct {
    char *id_json;
    char *language;    /* its own name, never an alias */
    char *entry_point; /* NULL when it has none */
    asb_buf prompt, test;
    bool has_prompt;   /* though it may be empty */
    asb_buf reference; /* its own solution, whole; or empty */
    char digest[17];   /* of all that a verdict depends on */
    uint64_t samples;

    _Atomic asb_finding runs_apart, has_modules;

    uint64_t graded, passed; /* an `error` is not graded */
    bool weaker;             /* a sample ran in the same process as the test */
} asb_problem;

/* Start one as (asb_set){ .policy }. */
typedef struct {
    const asb_policy *policy; /* for its languages */
    asb_problem *problems;
    size_t count, room;
    json_t *places; /* each problem's index, by its task_id as text */

    asb_buf jobs; /* a line for `batch` from each sample, with its code and without its test */
    uint64_t samples;
} asb_set;

void asb_set_free(asb_set *set);

/* `userdata` is the set. All problems come first. */
asb_record_fn asb_set_add_problem, asb_set_add_sample;

/* By a task_id, or NULL. The number 7 and the string "7" name the same problem. */
asb_problem *asb_set_find(const asb_set *set, const asb_value *id);
