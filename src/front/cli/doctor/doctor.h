/* The parts of `agent-sandbox doctor`. */
#pragma once

#include "base/error.h"

typedef enum {
    ASB_CHECK_OK,
    ASB_CHECK_WEAK,    /* it works, but another set-up is stronger */
    ASB_CHECK_ABSENT,  /* optional, and not here */
    ASB_CHECK_FAILING, /* the default profile needs it */
} asb_check_status;

typedef struct {
    const char *name;
    asb_check_status status;
    char detail[512];
    char fix[512];
} asb_check;

typedef struct {
    asb_check checks[32];
    size_t count;
} asb_checkup;

/* Adds a finding. `fix` may be NULL. */
void asb_checkup_add(asb_checkup *checkup, const char *name, asb_check_status status,
                     const char *fix, const char *format, ...) ASB_PRINTF(5, 6);

/* Tries each kernel feature. `native_works` says that the launcher has just made a sandbox. */
void asb_checkup_kernel(asb_checkup *checkup, bool native_works);

/* Installs the launcher and its AppArmor profile, and prints each step. */
int asb_doctor_fix(asb_error *err);
