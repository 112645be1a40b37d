/* The syntax of a profile file: `key = value` lines, as editors on any system save them. */
#pragma once

#include "base/error.h"

typedef struct {
    char *key; /* in lower case, with dashes for underscores */
    char *value;
    unsigned line;
} asb_ini_entry;

typedef struct {
    asb_ini_entry *entries;
    size_t count;
} asb_ini;

/* Fills an empty `ini`, which the caller frees even after a failure. `path` is for errors. */
int asb_ini_parse(const char *path, const char *text, size_t size, asb_ini *ini, asb_error *err);
void asb_ini_free(asb_ini *ini);
