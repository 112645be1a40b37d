/* What the build's filter compiler (compile.c) writes out. */
#pragma once

#include <linux/filter.h>

#include "core/filter/filter.h"

enum { ASB_SYSCALL_COUNT = 512, ASB_SYSCALL_NAME_MAX = 32 };

typedef struct {
    const struct sock_filter *code;
    size_t count;
} asb_compiled_filter;

extern const asb_compiled_filter asb_compiled_filters[ASB_FILTER_COUNT];
extern const uint32_t asb_audit_arch;
extern const char asb_syscall_names[ASB_SYSCALL_COUNT][ASB_SYSCALL_NAME_MAX];
