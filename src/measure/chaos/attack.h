/* The catalogue of attacks, read from the headers of the embedded files in attacks/. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

typedef struct chaos_judge chaos_judge;

enum { CHAOS_FIRST_COUNT = 30 };

/* Each string is a header line's value, or "". docs/chaos.md describes them. */
typedef struct {
    char *name;
    const char *source;
    bool published; /* one of the first thirty */
    const char *tries, *category, *closed_by, *reference;
    const char *proof, *view, *measure, *limit, *file_out, *needs, *control, *runs;
    const chaos_judge *judge;
    uint64_t size, success;
    char *storage;
} chaos_attack;

typedef struct {
    chaos_attack *attacks;
    size_t count;
    uint64_t timeout_ms, millicpus; /* what --budget says that a wrapped sandbox allows, or 0 */
} chaos_catalogue;

/* The attacks named (none: all), and a bomb above each limit in `budget` (may be NULL). */
int chaos_catalogue_load(const asb_strv *names, const char *budget, chaos_catalogue *ret,
                         asb_error *err);
void chaos_catalogue_free(chaos_catalogue *catalogue);
