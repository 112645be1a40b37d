/* What grading a benchmark's problem must know of its language. */
#pragma once

#include "base/buf.h"

typedef struct {
    const char *language;

    /* For a language that has no `test`: a statement that prints the text between these two. */
    const char *say_before, *say_after;
    const char *main; /* how its tests' main function starts; NULL when they run from the top */

    const char *no_module;  /* what it says of a module that is not installed */
    const char *imports[2]; /* how a line that imports one starts */
    const char *least;      /* what makes a program of such lines */
} asb_dialect_of_tests;

/* NULL for a language whose tests cannot be known to have run to their end. */
const asb_dialect_of_tests *asb_dialect_find(const char *language);

/* Adds `test` with a last statement that prints `mark`. False when it has no place for one. */
bool asb_dialect_add_marked(const asb_dialect_of_tests *dialect, const char *test, const char *mark,
                            asb_buf *out);

/* Adds the lines of `source` that import a module. */
void asb_dialect_add_imports(const asb_dialect_of_tests *dialect, const char *source, asb_buf *out);
