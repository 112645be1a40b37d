/* The built-in engine, for the warm template that makes a variant of it. */
#pragma once

#include "backend/backend.h"

extern const asb_backend asb_backend_native;
