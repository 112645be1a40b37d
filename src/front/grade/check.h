/* Giving one sample the strongest check that its problem allows. */
#pragma once

#include "agent_sandbox/runner.h"
#include "front/batch/batch.h"
#include "front/grade/set.h"

typedef struct {
    asb_set *set;
    asb_runner *runner;
    asb_error first_error; /* why the first sample with the verdict `error` has it */
    atomic_bool has_error;
} asb_examiner;

/* `userdata` is an asb_examiner, and the job is one of its set's. */
asb_batch_run_fn asb_check_sample;
