/* Reading a JSON Lines file of any length, one line at a time. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Start one as (asb_lines){ .fd, .cancel_fd, .name }. It does not own the descriptors. */
typedef struct {
    int fd, cancel_fd;
    const char *name;

    uint64_t number;   /* of the line last returned, from 1 */
    uint64_t consumed; /* bytes up to the end of that line */
    asb_buf pending;
    size_t start, scanned; /* offsets into `pending` */
    bool ended;
} asb_lines;

typedef struct {
    const char *text; /* valid until the next call; no byte-order mark, no space at either end */
    size_t size;
    bool terminated; /* false for a last line without a newline */
    bool too_long;   /* over ASB_LINE_MAX: its text is dropped */
} asb_line;

#define ASB_LINE_MAX ASB_GIB

/* Gives the next line that is not blank and returns 1, or returns 0 at the end of the input. */
int asb_lines_next(asb_lines *lines, asb_line *ret, asb_error *err);
void asb_lines_free(asb_lines *lines);
