/* The languages that a job's code may be written in. */
#pragma once

#include "sandbox/job.h"

typedef struct {
    const char *name;
    const char *extensions[5];  /* the first is the usual one */
    const char *interpreter[4]; /* the words before the file's name; empty when it is compiled */
    const char *compiler;
    bool plain_lines; /* it cannot read a byte-order mark or CRLF, so they are removed */
} asb_language;

/* NULL, with an error that lists the languages, for an unknown name. NULL names python. */
const asb_language *asb_language_find(const char *name, asb_error *err);

/* By a file name's extension, or NULL. */
const asb_language *asb_language_of_file(const char *path);

/* By the interpreter that a script's #! line names, or NULL. */
const asb_language *asb_language_of_shebang(const char *code);
