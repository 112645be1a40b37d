/* The built-in languages, for callers that have no policy. */
#pragma once

#include "sandbox/job.h"
#include "sandbox/language/language.h"

const asb_language *asb_language_find(const char *name, asb_error *err);
