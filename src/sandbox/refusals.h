/* Hints for what the walls refused, read from the words that programs print about it. */
#pragma once

#include "sandbox/result.h"

/*
 * The filter and the mount flags keep no count, so the program's output is the only witness. A hint
 * from here is advice: it never changes a status or a limit that was hit.
 */
void asb_result_add_refusal_hints(asb_result *result, const asb_policy *policy);
