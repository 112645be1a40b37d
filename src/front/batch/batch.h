/* Streaming a file of jobs through a pool of threads, with one result line for each. */
#pragma once

#include "front/batch/journal.h"
#include "front/batch/progress.h"
#include "sandbox/job.h"

/*
 * Runs one job; `object` is its JSON. A failure becomes the job's `error` result, unless it is
 * ASB_ERROR_REFUSED or ASB_ERROR_CANCELLED: those stop the batch and leave the job to be done.
 */
typedef int asb_batch_run_fn(void *userdata, const asb_job *job, const asb_value *object,
                             json_t **ret_result, asb_error *err);

/* Told of each job that is done, now or by an earlier run, and of one at a time. */
typedef void asb_batch_tally_fn(void *userdata, const asb_value *object, asb_job_outcome outcome);

typedef struct {
    int jobs_fd;
    const char *jobs_name;
    asb_journal *journal;
    const asb_policy *policy; /* named in the results of jobs that never ran */
    unsigned workers;
    asb_batch_run_fn *run;
    void *userdata;
    asb_batch_tally_fn *tally; /* may be NULL. With one, the summary is the caller's to print. */
    void *tally_userdata;
    bool rerun_edited; /* an earlier result answers for no job but the one that gave it */

    int cancel_fd;               /* the batch stops once it is readable */
    void (*cancel)(void);        /* makes it so */
    bool quiet, shares_terminal; /* the second: results go where the bar is drawn */
} asb_batch_options;

/* Returns 0, 1 when any result is an `error`, or a negative errno when jobs are left undone. */
int asb_batch_run(const asb_batch_options *options, asb_error *err);
