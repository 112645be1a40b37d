/* What a compiler would otherwise make again for every job, such as a precompiled header. */
#pragma once

#include <limits.h>

#include "sandbox/job.h"
#include "sandbox/language/language.h"

/*
 * Gives 1 and a folder of the host to mount read-only, filling it first if need be. Gives 0 when
 * the job must do without, which is only slower. It fails only when the job is cancelled.
 */
int asb_language_cache(const asb_policy *policy, const asb_language *language, const asb_job *job,
                       char ret_path[PATH_MAX], asb_error *err);
