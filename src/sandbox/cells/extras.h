/* Outputs that only E2B's clients expect of a cell, and that would be noise for a model. */
#pragma once

#include "agent_sandbox/interpreter.h"

/* The most that the `data` or `chart` of one output takes. interpreter.py has the same bound. */
enum { ASB_EXTRA_MAX = 1 << 20 };

/*
 * Call it before the first cell. A data frame's output then has `data`, the text of a JSON object
 * with a list for each column, and a figure's has `chart`, the text of what charts.py finds in it.
 * An image that a cell saves with Pillow is an output too.
 */
void asb_interpreter_add_extras(asb_interpreter *interpreter);
