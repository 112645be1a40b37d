/*
 * The launcher builds a native sandbox from a plan, and decides nothing itself.
 *
 *   caller ── stream ──┬─ keeper   outside, with the caller's rights: id maps, cgroups, clean-up
 *                      └─ init     PID 1 of the new namespaces: builds the root, becomes the guest
 *                           └─ commands, in the cgroups
 *
 * Rights. The keeper runs outside the walls with all of the caller's rights, which may be root's.
 * Init has every capability in the new user namespace, and sees the host's files until
 * pivot_root(). No untrusted code has started by then.
 *
 * Input. The plan comes from the caller and is trusted. Once init is the guest it shares the
 * sandbox with the program, so all that the keeper takes from it is a launch_request: four numbers,
 * and before any program has started, folders to hold.
 *
 * The two work side by side while the sandbox starts, and talk over a private socket. The keeper
 * outlives both init and the caller, so the cgroups go even when the caller is killed.
 */
#pragma once

#include "core/guest/guest.h"
#include "core/wire/plan.h"

/*
 * The one launch routine. It reads a plan from descriptor 0, builds the sandbox, and stays as its
 * keeper until it has ended. Descriptors 0 and 1 are the stream. `hooks` may be NULL, and of it
 * only context and spawn_by_host are used. `ret_plan` is filled before any hook is called.
 * Returns an exit status.
 */
int launch_run(const guest_host *hooks, asb_plan *ret_plan);

/* Reads the PLAN frame, and not a byte past it. */
int launch_read_plan(int stream_fd, asb_plan *ret, asb_error *err);

/* Tells the caller why there will be no sandbox. */
void launch_report(int stream_fd, const asb_error *error);

/* What init may ask of the keeper. */
typedef enum {
    LAUNCH_OPEN_SOURCE,    /* node `number`'s source, as a detached mount */
    LAUNCH_HOLD,           /* keep the descriptor that comes with this, for node `number` */
    LAUNCH_OPEN_CGROUP,    /* the cgroups for command `number` */
    LAUNCH_RELEASE_CGROUP, /* no reply */
    LAUNCH_BIND_LIMITS,    /* a slot's next job's, if they are lower than the plan's */
} launch_question;

typedef struct {
    uint32_t question, number;
    uint64_t memory_bytes, pids;
} launch_request;

/* The keeper sends two unasked: when the ids are mapped, and the whole sandbox's cgroups. */
typedef struct {
    uint32_t present; /* bit i: one of the descriptors that came with it belongs at index i */
    asb_error error;  /* its code is 0 for success */
} launch_reply;

/* init.c */
_Noreturn void launch_init(const asb_plan *plan, const guest_host *host, int keeper_fd);
int launch_take_identity(const asb_plan *plan);

/* For ASB_PLAN_SLOT, init calls these two of core/slot/, which builds on the rest of this folder.
 */

/* Forks the holder off, and returns only in the child, which is to be init. Gives its socket. */
int slot_fork_init(const asb_plan *plan);

/* Has the keeper give the cgroups these limits, and a full quota of CPU time. */
typedef int slot_limit_fn(void *context, uint64_t memory_bytes, uint64_t pids);

/* Sets the calls in `host` that make its guest a slot's. */
void slot_attach(guest_host *host, const asb_plan *plan, int holder_fd, slot_limit_fn *limit);

/* network.c: a new network namespace whose only interface is the loopback. */
typedef struct {
    int pid;          /* of the helper that makes it, or -1 */
    int namespace_fd; /* a placeholder, until the helper puts the namespace there */
} launch_network;

#define LAUNCH_NO_HELPER ((launch_network){ -1, -1 })

/* Starts a helper, since the namespace takes as long as all the mounts. `any_fd` is only copied. */
launch_network launch_network_start(int any_fd);

/* Joins the helper's namespace or, if there is none, makes one here. */
int launch_network_enter(launch_network *network, asb_error *err);

/* root.c: builds the root and moves into it. Sources marked CALLERS come from `open_source`. */
typedef int launch_source_fn(void *userdata, uint32_t index, asb_error *err);

/* From a launch_source_fn: the folder is there now, and init is to mount it by itself. */
#define LAUNCH_NOT_MOUNTED (-ENODATA)

typedef struct {
    const asb_plan *plan;
    launch_source_fn *open_source;
    void (*hold)(void *userdata, uint32_t index, int folder_fd); /* may be NULL */
    void *userdata;
} launch_builder;

/* The same, and gives the folder of the plan's STORAGE, or -1. */
int launch_build_root(const launch_builder *b, int *ret_storage_fd, asb_error *err);

/* Sets *ret_fd to a node's source if that takes the keeper's rights. Otherwise leaves it. */
int launch_ask_for_source(const launch_builder *b, uint32_t index, int *ret_fd, asb_error *err);

/* ids.c */
int launch_map_ids(const asb_plan *plan, pid_t init, asb_error *err);
int launch_open_source(const asb_plan *plan, const asb_node *node, asb_error *err);

/* storage.c. A zeroed one has nothing to remove. */
typedef struct {
    const char *path;
    int lock_fd;
    uint64_t held; /* bit N: the Nth HELD node has been given */
} launch_storage;

/* Makes a STORAGE node's folder. Returns its detached mount, or LAUNCH_NOT_MOUNTED. */
int launch_storage_create(launch_storage *storage, const asb_plan *plan, const asb_node *node,
                          asb_error *err);
void launch_storage_hold(launch_storage *storage, const asb_root *root, uint32_t index, int fd);
bool launch_storage_remove(launch_storage *storage);

/* refuse.c: the error for a namespace or mount that the kernel would not make. */
int launch_refuse(asb_error *err, int code, const char *what);

/* cgroup.c */
enum { LAUNCH_RELEASED_MAX = 256 };

typedef struct {
    const asb_cgroup_plan *plan;
    char name[48];
    uint64_t memory_bytes;            /* the limit that is in force */
    int parent_fds[ASB_CGROUP_COUNT]; /* -1 where unused, or where an earlier one is the same */
    int folder_fds[ASB_CGROUP_COUNT]; /* for each controller in use; some may be one folder */
    uint32_t released[LAUNCH_RELEASED_MAX]; /* commands whose cgroups were still in use */
    size_t released_count;
    bool unlimited; /* until the first launch_cgroups_bind() */
    bool bound;
    uint64_t template_bytes; /* a slot's, which comes on top of each job's limit */
} launch_cgroups;

/* Afterwards launch_cgroups_remove() must be called, whether or not this succeeded. */
int launch_cgroups_create(launch_cgroups *cgroups, const asb_cgroup_plan *plan, asb_error *err);

/* The files of the sandbox's cgroups (id 0), or of new ones inside them for a command. */
int launch_cgroups_open(launch_cgroups *cgroups, uint32_t id, guest_cgroup *ret, asb_error *err);
void launch_cgroups_release(launch_cgroups *cgroups, uint32_t id);

/* Gives the sandbox's cgroups other limits. Writing the CPU limit also refills its quota. */
int launch_cgroups_limit(launch_cgroups *cgroups, const asb_cgroup_plan *limits);

/* cgroup_slot.c */
void launch_cgroups_open_for_slot(const launch_cgroups *cgroups, guest_cgroup *files);
int launch_cgroups_bind(launch_cgroups *cgroups, uint64_t memory_bytes, uint64_t pids);

/* Whether they are all gone. It may be called again. */
bool launch_cgroups_remove(launch_cgroups *cgroups);
