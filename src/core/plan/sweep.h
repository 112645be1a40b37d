/* A request to remove what sandboxes have left behind. */
#pragma once

#include "agent_sandbox.h"

typedef struct {
    const char *session;    /* NULL: strays of any session whose owner has gone */
    asb_notice_fn *removed; /* told what was removed, such as "container 1a2b3c" */
    void *userdata;
} asb_sweep;
