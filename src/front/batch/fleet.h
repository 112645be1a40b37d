/* Running a batch's jobs on `serve` workers, whose operator sets the policy. */
#pragma once

#include "front/batch/batch.h"
#include "front/batch/remote/remote.h"

typedef struct asb_fleet asb_fleet;

/*
 * `settings` are the policy flags that were given, as NAME=VALUE. Those that a job can carry go
 * into each job that lacks them, as does `profile` (may be NULL); any other is refused.
 */
int asb_fleet_open(const asb_remote_options *options, const char *profile, const asb_strv *settings,
                   asb_fleet **ret, asb_error *err);
void asb_fleet_free(asb_fleet *fleet);
asb_batch_run_fn asb_fleet_run;
