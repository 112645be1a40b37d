/* Reading the values that flags, profile files and jobs share. `name` is only for the error. */
#pragma once

#include "base/error.h"

typedef enum {
    ASB_UNIT_COUNT,     /* 64 */
    ASB_UNIT_BYTES,     /* 128m, 128M, 128MiB, 1.5g or plain bytes */
    ASB_UNIT_MS,        /* written in seconds, or with ms, s, m or h */
    ASB_UNIT_MILLICPUS, /* written in CPUs */
} asb_unit;

typedef struct {
    asb_unit unit;
    uint64_t min, max; /* a `max` of 0 means no bound */
} asb_range;

int asb_parse_quantity(const char *name, const char *text, asb_range range, uint64_t *ret,
                       asb_error *err);
int asb_parse_switch(const char *name, const char *text, bool *ret, asb_error *err);

/* "128 MiB", "2.5 s" or "64", which read back. The text lives until the end of the statement. */
typedef struct {
    char text[32];
} asb_quantity_text;
asb_quantity_text asb_format_quantity(asb_unit unit, uint64_t value);

/* Finds the likeliest meaning of a misspelt word: set `word`, offer each candidate, read `best`. */
typedef struct {
    const char *word;
    const char *best;
    size_t distance;
} asb_nearest;

void asb_nearest_offer(asb_nearest *search, const char *candidate);

/* Whether `best` is close enough to be a slip of the fingers. */
bool asb_nearest_is_close(const asb_nearest *search);
