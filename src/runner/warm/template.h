/* A started Python interpreter, and the variant of `native` whose sandboxes it can fork into. */
#pragma once

#include "backend/backend.h"

/* The one file, in the working directory, that its forks run. */
#define ASB_TEMPLATE_SCRIPT "main.py"

/* Any number of threads may use one at once. */
typedef struct asb_template asb_template;

/*
 * Starts Python in the root that `spec` describes, and stops it short of reading its script.
 * ASB_ERROR_USAGE means that `preload` or the policy is at fault; any other failure, that jobs must
 * start cold.
 */
int asb_template_start(const asb_spec *spec, const char *preload, asb_template **ret,
                       asb_error *err);
void asb_template_free(asb_template *template);

bool asb_template_alive(const asb_template *template);

/* Whether it has imported a top-level module of this name. */
bool asb_template_has_module(const asb_template *template, const char *name);

/* The back end to open with the template as order->context. */
const asb_backend *asb_template_backend(const asb_template *template);
