/* The bodies of the frames that only a slot takes. core/slot/slot.h says what a slot is. */
#pragma once

#include "core/wire/frame.h"

/* The steps of a reset. Only a control leaves any out. */
enum {
    ASB_RESET_PROCESSES = 1 << 0,
    ASB_RESET_TRACES = 1 << 1,
    ASB_RESET_MOUNTS = 1 << 2,
    ASB_RESET_CGROUPS = 1 << 3,
    ASB_RESET_PIDS = 1 << 4,
    ASB_RESET_HISTORY = 1 << 5,
    ASB_RESET_ALL = (1 << 6) - 1,
};

/* TEMPLATE. Each asb_reader points into the frame. */
typedef struct {
    uint32_t resets;
    bool may_watch; /* it may take one of the user's few inotify instances */

    /* With no `argv` the rest is unused, and each fork executes its job's command. */
    asb_strv argv, env;
    asb_reader object; /* a shared object, which the interpreter finds as descriptor 0 */
    asb_reader brief;  /* the first packet on the interpreter's socket */

    /*
     * Empty, unless the operator has vouched for what the interpreter runs as it starts. It then
     * starts under this filter, which also allows setns(): see slot_template_finish().
     */
    asb_reader start_filter;
} asb_template;

void asb_template_free(asb_template *template);
void asb_template_write(asb_buf *out, const asb_template *template);
int asb_template_read(asb_reader *in, asb_template *ret);

/* LIMITS, for the jobs from now on. The fields are asb_setup's, and none may be above HELLO's. */
typedef struct {
    uint64_t memory_bytes, pids, nofile, fsize_bytes, workspace_bytes, tmp_bytes;
} asb_limits;

/* The frame also carries asb_setup's `env`, parts of which follow from the limits. */
void asb_limits_write(asb_buf *out, const asb_limits *limits, const asb_strv *env);
int asb_limits_read(asb_reader *in, asb_limits *ret, asb_strv *ret_env);

/* The answers to RESET but 0. EXEC may give the second too, and the program has then not run. */
enum {
    ASB_SLOT_UNCLEAN = -ESTALE,
    ASB_SLOT_NO_TEMPLATE = -EHOSTDOWN,
};

/* What a slot adds to a fresh sandbox's tasks: the template, and for RLIMIT_NPROC the holder. */
enum { ASB_SLOT_CGROUP_TASKS = 1, ASB_SLOT_USER_TASKS = 2 };
