/* Deciding, from a trial's evidence, whether the attack got through. */
#pragma once

#include "measure/chaos/scene.h"

typedef enum {
    CHAOS_BLOCKED,
    CHAOS_SUCCEEDED,
    CHAOS_MIXED,
    CHAOS_ERROR,
    CHAOS_NOT_APPLICABLE
} chaos_verdict;

/* Strongest first. */
typedef enum { CHAOS_OBSERVED, CHAOS_PROVED, CHAOS_REPORTED } chaos_grade;

typedef struct {
    chaos_verdict verdict;
    chaos_grade grade;
    char evidence[640];
} chaos_finding;

struct chaos_judge {
    const char *name;
    const char *method; /* for reports */
    void (*decide)(chaos_trial *trial, chaos_finding *finding);
    bool needs_guest; /* it judges our own file-out or protocol, which a wrapped command lacks */
    bool on_deadline, wants_survivors, wants_cpus;
    /* The attack runs in a sandbox that stays open, and the harness then makes this call on it. */
    int (*file_call)(asb_sandbox *sandbox, const char *path, asb_error *err);
    chaos_scene_fn *scene; /* runs the attack, in place of a plain run */
};

const chaos_judge *chaos_judge_find(const char *name);

/* An attack that cannot be shown to have run is an error, whatever else there is. */
chaos_finding chaos_judge_trial(chaos_trial *trial);

void chaos_find_that(chaos_finding *finding, chaos_verdict verdict, chaos_grade grade,
                     const char *format, ...) ASB_PRINTF(4, 5);

const char *chaos_verdict_name(chaos_verdict verdict);
const char *chaos_grade_name(chaos_grade grade);
