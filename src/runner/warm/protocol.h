/*
 * Warm starts. A slot's template (core/slot/slot.h) may be a Python interpreter that has started
 * but has not read its script. This is what the host and the object that it preloads agree on.
 */
#pragma once

#define WARM_PRELOAD_VARIABLE "LD_PRELOAD=/proc/self/fd/0"

/* The brief is a number with these bits, and then template.py, the modules and the hash seed. */
enum {
    WARM_VOUCHED_FOR = 1 << 0, /* it must call slot_template_finish() */
    WARM_INPUT_IS_FILE = 1 << 1,
};

/* The first byte of the report. */
enum {
    WARM_READY = '+',       /* the loaded modules follow, with commas between */
    WARM_BAD_PRELOAD = '-', /* the reason follows */
};
