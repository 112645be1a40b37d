/* What a sandbox of the built-in engine uses now, read from outside it. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct {
    uint64_t cpu_ms;            /* since it was opened */
    uint64_t memory_bytes;      /* its processes' proportional set size */
    uint64_t mapped_file_bytes; /* the part of that which files back */
    uint64_t stored_bytes;      /* in a workspace in memory; 0 for one on disk */
} asb_usage_now;

int asb_sandbox_usage(asb_sandbox *sandbox, asb_usage_now *ret, asb_error *err);
