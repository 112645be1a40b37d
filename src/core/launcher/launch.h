/*
 * The launcher builds a native sandbox from a plan, and decides nothing itself.
 *
 *   caller ── stream ──┬─ keeper   outside, with the caller's rights: id maps, cgroups, clean-up
 *                      └─ init     PID 1 of the new namespaces: builds the root, becomes the guest
 *                           └─ commands, in the cgroups
 *
 * The two work side by side while the sandbox starts, and talk over a private socket. The keeper
 * outlives both init and the caller, so the cgroups go even when the caller is killed.
 */
#pragma once

#include "core/guest/guest.h"
#include "core/wire/plan.h"

/* What init may ask of the keeper. */
typedef enum {
    LAUNCH_OPEN_SOURCE,    /* node `number`'s source, as a detached mount */
    LAUNCH_OPEN_CGROUP,    /* the cgroups for command `number` */
    LAUNCH_RELEASE_CGROUP, /* no reply */
} launch_question;

typedef struct {
    uint32_t question, number;
} launch_request;

/* The keeper sends two unasked: when the ids are mapped, and the whole sandbox's cgroups. */
typedef struct {
    uint32_t present; /* bit i: one of the descriptors that came with it belongs at index i */
    asb_error error;  /* its code is 0 for success */
} launch_reply;

/* Reads the PLAN frame, and not a byte past it. */
int launch_read_plan(int stream_fd, asb_plan *ret, asb_error *err);

/* Runs a sandbox to its end, as its keeper. `host` names the stream. Returns an exit status. */
int launch_sandbox(const asb_plan *plan, const guest_host *host);

/* Tells the caller why there will be no sandbox. */
void launch_report(int stream_fd, const asb_error *error);

/* init.c */
_Noreturn void launch_init(const asb_plan *plan, const guest_host *host, int keeper_fd);

/* root.c: builds the root and moves into it. Sources marked CALLERS come from `open_source`. */
typedef int launch_source_fn(void *userdata, uint32_t index, asb_error *err);
int launch_enter_root(const asb_plan *plan, launch_source_fn *open_source, void *userdata,
                      asb_error *err);

/*
 * Builds the plan's fixed nodes, and takes nearly all else out of this mount namespace. In a copy
 * of it, a plan with ASB_PLAN_SHARED_ROOT starts from those nodes. It can bind nothing of the
 * host's.
 */
int launch_share_root(const asb_plan *plan, asb_error *err);

/* A detached copy of a node's source, with its attributes; idmap_fd is a user namespace or -1. */
int launch_clone_source(const asb_node *node, int idmap_fd);

/* ids.c */
int launch_map_ids(const asb_plan *plan, pid_t init, asb_error *err);
int launch_open_source(const asb_plan *plan, const asb_node *node, asb_error *err);

/* The error for a namespace or mount that the kernel would not make. */
int launch_refuse(asb_error *err, int code, const char *what);

/* cgroup.c */
enum { LAUNCH_RELEASED_MAX = 256 };

typedef struct {
    const asb_cgroup_plan *plan;
    char name[48];
    int parent_fds[ASB_CGROUP_COUNT]; /* -1 where unused, or where an earlier one is the same */
    int folder_fds[ASB_CGROUP_COUNT]; /* for each controller in use; some may be one folder */
    uint32_t released[LAUNCH_RELEASED_MAX]; /* commands whose cgroups were still in use */
    size_t released_count;
} launch_cgroups;

/* Afterwards launch_cgroups_remove() must be called, whether or not this succeeded. */
int launch_cgroups_create(launch_cgroups *cgroups, const asb_cgroup_plan *plan, asb_error *err);

/* The files of the sandbox's cgroups (id 0), or of new ones inside them for a command. */
int launch_cgroups_open(launch_cgroups *cgroups, uint32_t id, guest_cgroup *ret, asb_error *err);
void launch_cgroups_release(launch_cgroups *cgroups, uint32_t id);

/* Whether they are all gone. It may be called again. */
bool launch_cgroups_remove(launch_cgroups *cgroups);
