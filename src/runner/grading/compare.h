/* Whether a program's output is the expected answer. */
#pragma once

#include "sandbox/job.h"

/* `tolerance` is absolute, or relative to the expected number, whichever allows more. */
bool asb_output_matches(asb_compare how, double tolerance, const asb_buf *output,
                        const asb_buf *expected);
