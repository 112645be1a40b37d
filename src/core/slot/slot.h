/*
 * A slot is a native sandbox that serves one job after another, and is reset between them.
 *
 *   keeper ── holder              PID 1 of an outer PID namespace
 *               ├─ template       confined as a command is, once; only ever forks
 *               └─ guest          PID 1 of the inner PID namespace
 *                    └─ job       a fork of the template, adopted by the guest
 *
 * Rights. All of this runs inside the walls. The holder keeps init's capabilities in the user
 * namespace, and the guest its usual two. The template has a job's user, root, network, cgroups,
 * limits and filter, and no capability, so a fork has nothing left to apply.
 *
 * A job cannot see or signal the template, which is in the outer PID namespace, and the template
 * can see nothing of the host's. A job's code, input and variables go from the guest straight to
 * the fork, so no later fork finds them in its memory.
 *
 * Input. The template may have run a package's start-up code, so what it sends is not trusted.
 *
 * reset.c lists every kind of state that a job can change, and what becomes of it.
 */
#pragma once

#include "core/guest/child.h"
#include "core/launcher/launch.h"
#include "core/wire/slot.h"

/*
 * What the guest sends the holder, once: these, and then HELLO's body and TEMPLATE's. After that it
 * sends only a cpu_set_t, whenever the template is to move.
 */
enum {
    SLOT_START_PID_NS,
    SLOT_START_NET_NS,
    SLOT_START_CGROUPS, /* and up to three more */
};

/* mounts.c: the file systems that a job can write to. */
typedef struct slot_mounts slot_mounts;

int slot_mounts_open(const asb_plan *plan, const char *workdir, bool may_watch, slot_mounts **ret);

/* Replaces each that has been touched, or whose size is no longer right. Returns how many. */
int slot_mounts_renew(slot_mounts *mounts, const asb_limits *limits);

/* Puts still copies over the files in /proc/1 that add up what the guest has done. */
int slot_mounts_cover_guest(void);

/* traces.c: the state in the network and IPC namespaces, which is checked and not reset. */
enum { SLOT_TRACES_MAX = 8 };

typedef struct {
    int fds[SLOT_TRACES_MAX];
    int queues_fd;
    asb_buf first, latest;
} slot_traces;

/* `proc_fd` is a /proc with a writable /proc/sys. */
int slot_traces_open(slot_traces *traces, int proc_fd, bool own_network);
bool slot_traces_unchanged(slot_traces *traces);

/* The sockets in the network namespace, with those that are closed and not yet freed. */
uint64_t slot_traces_count_sockets(void);
/* Waits, for a bounded time, until that count is no more than `most`. */
void slot_traces_await_sockets(uint64_t most);

typedef struct {
    const asb_plan *plan;
    slot_limit_fn *limit_cgroups;
    int holder_fd, template_fd, last_pid_fd;
    uint32_t resets;
    slot_mounts *mounts;
    slot_traces traces;

    asb_limits limits;
    uint64_t cpu_ns;                  /* as of the last reset */
    uint64_t first_bytes, idle_bytes; /* the cgroup's memory at the first reset, and the last */
    uint64_t stale_peak_bytes;        /* where the kernel cannot reset the peak */

    pid_t fork_pid; /* waits for its order; or 0 */
    int order_fd;
    bool guest_is_placed;
} slot;

/* placement.c: moves the template, or the guest until it is released, onto the next job's CPUs. */
void slot_place_template(const guest *g, const slot *s);
void slot_place_guest(const guest *g, slot *s);
void slot_release_guest(const guest *g, slot *s);

/* reset.c: returns 0 with the next job's process waiting, or why the slot must be destroyed. */
int slot_reset(guest *g, slot *s);
int slot_renew_mounts(guest *g, slot *s);
int slot_reopen_folders(guest *g);

/* The job's own peak, or 0 where the cgroup cannot tell. */
uint64_t slot_peak_bytes(const guest *g, const slot *s);

/* fork.c: has the template fork; ends that fork; or gives it a job, and returns its pid. */
int slot_fork_request(slot *s);
int slot_fork_await(slot *s);
bool slot_fork_is_ready(const slot *s);
void slot_fork_discard(slot *s);
int slot_fork_start(guest *g, slot *s, const guest_child *child);
