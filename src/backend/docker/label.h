/* The names and labels by which our containers are found again, and the sweep that uses them. */
#pragma once

#include "backend/backend.h"

/* Every container of ours is named this, followed by its sandbox's id. */
#define ASB_CONTAINER_PREFIX "agent-sandbox-"

/* Adds the --label flags: the sandbox's id, its session and the process that owns it. */
void asb_label_flags(const asb_order *order, asb_strv *flags);

/* The back end's cleanup(). */
int asb_label_sweep(const char *program, const asb_sweep *sweep, asb_error *err);
