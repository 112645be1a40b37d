/* The Python harnesses, compiled once for a runner. To compile one takes longer than most jobs. */
#pragma once

#include <pthread.h>

#include "base/buf.h"

typedef enum {
    ASB_HARNESS_TOGETHER, /* the code, and then its test */
    ASB_HARNESS_CALLER,   /* the test alone */
    ASB_HARNESS_CALLEE,   /* the code alone */
    ASB_HARNESS_COUNT,
} asb_harness_role;

typedef struct {
    pthread_mutex_t lock;
    bool tried[ASB_HARNESS_COUNT];
    asb_buf loaders[ASB_HARNESS_COUNT]; /* empty if that failed */
} asb_bytecode;

void asb_bytecode_init(asb_bytecode *bytecode);
void asb_bytecode_free(asb_bytecode *bytecode);

struct asb_grader;

/* Adds a Python expression for a harness's code object. It compiles it if `portable`. */
void asb_add_harness_code(asb_buf *script, const struct asb_grader *grader, asb_harness_role role,
                          bool portable);

void asb_add_python_bytes(asb_buf *script, const void *data, size_t size);
