/* The filter's rules as data, for the compiler at build time and for `export seccomp`. */
#pragma once

#include "core/filter/filter.h"

typedef enum { ASB_ARG_ANY, ASB_ARG_MASKED_EQ, ASB_ARG_NE } asb_arg_op;

/* MASKED_EQ: (argument & mask) == value. NE: argument != value. */
typedef struct {
    asb_arg_op op;
    unsigned index;
    uint64_t mask, value;
} asb_arg_test;

enum { ASB_RULE_ALLOW = -1 };

typedef struct {
    const char *syscalls;  /* names with a space between; an architecture may lack some */
    int answer;            /* ASB_RULE_ALLOW, or the errno that the call returns unmade (0 too) */
    asb_arg_test tests[3]; /* all must hold */
} asb_rule;

typedef struct {
    int otherwise; /* the answer when no rule matches */
    const asb_rule *rules;
    size_t count;
} asb_rule_set;

/* Within a set no two rules with different answers match the same call. */
extern const asb_rule_set asb_filter_rules[ASB_FILTER_COUNT];
