/*
 * A second, small filter, which holds some calls until the guest answers (guest/gate.c). It is the
 * one part that the guest builds for itself, and it refuses nothing.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

enum { ASB_HOLD_STEPS_EACH = 5, ASB_HOLD_CALLS_MAX = 4 };

typedef struct {
    struct sock_filter steps[ASB_HOLD_CALLS_MAX * ASB_HOLD_STEPS_EACH + 1];
    unsigned short count;
} asb_hold_filter;

/* SECCOMP_RET_USER_NOTIF for the calls that start a thread, and those that may create a file. */
void asb_filter_hold(bool threads, bool files, asb_hold_filter *ret);
