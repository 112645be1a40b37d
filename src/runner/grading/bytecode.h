/* The Python harnesses, compiled once for a runner. To compile one takes longer than most jobs. */
#pragma once

#include <pthread.h>

#include "base/buf.h"

typedef enum {
    ASB_HARNESS_TOGETHER, /* the code, and then its test */
    ASB_HARNESS_CALLER,   /* the test alone */
    ASB_HARNESS_CALLEE,   /* the code alone */
} asb_harness_role;

enum { ASB_HARNESS_PARTS = 8 }; /* the Python files of harness/ */

typedef struct {
    pthread_mutex_t lock;
    bool tried, usable;
    asb_buf parts[ASB_HARNESS_PARTS]; /* marshalled */
    asb_buf prelude;
} asb_bytecode;

void asb_bytecode_init(asb_bytecode *bytecode);
void asb_bytecode_free(asb_bytecode *bytecode);

/*
 * Python that loads every harness into a template, whose forks then need no bytecode. It lives as
 * `bytecode` does, and is NULL without memory. Call it once, before any job runs.
 */
const char *asb_bytecode_prelude(asb_bytecode *bytecode);

struct asb_grader;

/* The grader's bytecode, made by the first call. NULL when there is none. */
const asb_bytecode *asb_bytecode_of(const struct asb_grader *grader);

/*
 * Adds Python that loads a harness into the dict `harness`, from source if `bytecode` is NULL.
 * `input`, unless NULL, is the start of the script's stdin: bytes are quicker there than in a
 * literal.
 */
void asb_add_harness_loader(asb_buf *script, asb_buf *input, const asb_bytecode *bytecode,
                            asb_harness_role role);

/* Adds Python that does the same in a fork of a template that has run the prelude. */
void asb_add_harness_finder(asb_buf *script, asb_harness_role role);

void asb_add_python_bytes(asb_buf *script, const void *data, size_t size);
