/* Whether a program's output is the expected answer. */
#pragma once

#include "sandbox/job.h"

bool asb_output_matches(asb_compare how, const asb_buf *output, const asb_buf *expected);
