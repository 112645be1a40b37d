/*
 * The guest: the one program that runs inside every boundary, as PID 1 or else as a subreaper.
 *
 * It is a single thread around poll(). Each command, file transfer and connection is a channel with
 * a credit window, so nothing that the program or the host leaves unread holds up a deadline. All
 * signals stay blocked, and what it takes to end a run is allocated before the first one starts.
 *
 * Rights. The guest runs inside the walls as the sandbox's user, but outside the cgroups and the
 * filter. On native it holds CAP_SYS_ADMIN, CAP_SYS_PTRACE and at most two more in the sandbox's
 * user namespace (see shed_capabilities() in launcher/init.c), and has the stream, the cgroups'
 * files and a socket to the keeper. A program that took it over could lift its own filter and
 * limits and forge its result, but would still be in the namespaces.
 *
 * Input. The host's frames are trusted. All that a program controls is not: files, /proc, sockets.
 */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"
#include "core/guest/cgroup_files.h"
#include "core/wire/message.h"
#include "core/wire/plan.h"

typedef struct guest guest;
typedef struct guest_channel guest_channel;
typedef struct guest_child guest_child;

/* What makes the guest that of a slot: see core/slot/slot.h. */
typedef struct {
    void (*take_frame)(guest *g, asb_frame *frame);
    int (*spawn)(guest *g, const guest_child *child); /* in place of guest_child_spawn() */
    uint64_t (*peak_bytes)(const guest *g);           /* in place of the cgroup's figure */
} guest_slot_ops;

/* What whoever starts the guest does for it. Any of the calls may be NULL. */
typedef struct {
    int in_fd, out_fd;
    uint64_t keep_caps; /* the capabilities (1 << CAP_X) that commands keep: usually none */
    int storage_fd;     /* above 0: the folder with every writable layer (the plan's STORAGE) */
    void *context;
    /* The cgroups for command number `id`, or with id 0 those of the whole sandbox. */
    int (*open_cgroup)(void *context, uint32_t id, guest_cgroup *ret, asb_error *err);
    void (*release_cgroup)(void *context, uint32_t id);
    /* Takes the place of guest_child_spawn() for ASB_EXEC_BY_HOST. Only a microVM's jail has one,
     * to give QEMU the stream. */
    int (*spawn_by_host)(void *context, const guest_child *child, pid_t *ret);
    const guest_slot_ops *slot;
} guest_host;

/* The CPUs that commands are pinned to. */
typedef struct {
    bool following; /* the guest itself is on a program's CPUs */
    bool chosen;
    uint32_t first; /* as asb_setup's first_cpu */
    cpu_set_t allowed, pinned;
    uint64_t sampled_ns, sampled_cpu_ns;
    uint32_t idle_ticks[CPU_SETSIZE];
} guest_cpus;

/* What the watchdog keeps from one look to the next. */
typedef struct {
    uint64_t memory_due_ns, disk_due_ns, disk_seen_ns;
    uint64_t hurry_until_ns;
    uint32_t forking_looks, filling_looks; /* above 0 for some looks after it was seen doing so */
    uint64_t most_processes;               /* since there were last too few to be a crowd */
    uint64_t tasks, memory_bytes, buffer_bytes, disk_bytes, files;

    /* In a sandbox that stays open. */
    uint32_t victim_id; /* the command that was last killed, and is waited for until then */
    uint64_t victim_until_ns;
    uint64_t excused_bytes, file_mark; /* above the memory limit, since the files were this large */
    uint64_t disk_mark;                /* the size at which the disk was overfilled, or 0 */
} guest_watch;

typedef struct {
    int fd;
    uint32_t index;   /* by which the host knows it */
    bool for_queries; /* UDP, for DNS */
} guest_listener;

/* What is known of a storage on disk. */
typedef struct {
    uint64_t bytes;                   /* at the last walk, and all that the disk has lost since */
    uint64_t free_bytes, free_inodes; /* the disk's, at the last look */
    uint64_t period_lost_bytes, period_ends_ns;
    uint64_t due_ns, rested_ns, routine_ns; /* the next look; the soonest and latest next walk */
} guest_storage;

struct guest {
    guest_host host;
    asb_buf in, out;
    asb_seal seal;
    bool greeted;
    asb_setup setup; /* its `workdir` is a copy */
    uint64_t ends_ns, heard_ns;

    guest_channel *channels; /* the newest first */
    size_t channel_count;
    guest_listener listeners[ASB_LISTENERS_MAX];
    size_t listener_count;
    uint32_t connections_made;
    size_t connection_count;

    int work_fd, tmp_fd, shm_fd;
    int code_fd;   /* ASB_CODE_FOLDER, where there is one */
    char *scratch; /* the folder to remove at the end, or NULL */

    bool is_init, has_children;
    int proc_fd, signal_fd, oom_score_fd;
    int tag_resource;
    uint64_t tag_base;
    uint32_t commands_started;
    guest_cgroup cgroup;
    uint64_t oom_kills_claimed, tick_ns;
    guest_watch watch;
    guest_storage storage;
    guest_cpus cpus;
};

static inline bool guest_does(const guest *g, uint32_t setup_flag)
{
    return g->setup.flags & setup_flag;
}

/* Speaks the protocol until the sandbox ends, and then exits. */
_Noreturn void guest_serve(const guest_host *host);

/* Acts on HELLO. */
int guest_set_up(guest *g, asb_reader *body, asb_error *err);

/* Ends every process and removes what was made outside the boundary's own storage. */
void guest_tear_down(guest *g);

/* Queues a FATAL frame. */
void guest_add_fatal(asb_buf *out, asb_seal *seal, const asb_error *error);
