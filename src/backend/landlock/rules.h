/* Plans a Landlock sandbox: what a policy becomes on a kernel of a given Landlock version. */
#pragma once

#include "backend/backend.h"

/* The Landlock versions that matter here, and the Linux release that brought each. */
enum {
    ASB_LANDLOCK_ABI_REFER = 2,    /* 5.19 */
    ASB_LANDLOCK_ABI_TRUNCATE = 3, /* 6.2 */
    ASB_LANDLOCK_ABI_TCP = 4,      /* 6.7 */
    ASB_LANDLOCK_ABI_IOCTL = 5,    /* 6.10 */
    ASB_LANDLOCK_ABI_SCOPES = 6,   /* 6.12 */
    ASB_LANDLOCK_ABI_UNIX = 9,     /* 7.1 */
};

typedef struct {
    int abi;
    uint32_t uid, gid;        /* the sandbox's own; uid is 0 when it shares the caller's */
    const asb_strv *readable; /* beyond the system's folders, such as a virtual environment */
    const char *python;       /* the interpreter to link to, or NULL */
} asb_landlock_host;

/* Fills in link->setup.landlock, the filter parts that cover its gaps, and what both enforce. */
void asb_landlock_plan(const asb_policy *policy, asb_link *link, const asb_landlock_host *host);
