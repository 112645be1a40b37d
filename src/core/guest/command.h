/* A command, from its start to its END. */
#pragma once

#include "core/guest/channel.h"
#include "core/guest/lap.h"
#include "core/guest/peak.h"
#include "core/guest/processes.h"
#include "core/guest/stall.h"

typedef enum {
    GUEST_FILLING,  /* its input file is being written, and it has no process yet */
    GUEST_RUNNING,  /* its first process lives */
    GUEST_SWEEPING, /* that has ended, and the rest of its tree is being killed */
    GUEST_DRAINING, /* what is left in its pipes goes out before END */
    GUEST_LINGERING /* END is sent, but something that it left running still holds a pipe */
} guest_phase;

typedef struct {
    guest_channel channel;
    guest_phase phase;
    guest_tree tree;
    bool tty, doomed; /* doomed: nothing that it started may outlive it */
    int report_fd;
    asb_buf exec_body;          /* while GUEST_FILLING */
    guest_cgroup own_cgroup;    /* in a sandbox that stays open */
    const guest_cgroup *cgroup; /* that, or the sandbox's */
    uint64_t started_ns, term_ns, kill_ns, grace_ns, cpu_limit_ns;
    uint64_t cpu_before_ns, reaped_before_ns, oom_kills_before, refused_forks_before;
    uint64_t started_realtime_ns;
    uint32_t full_disks; /* at the last look */
    guest_stall stall;
    guest_peak peak;
    guest_laps laps;
    size_t drained;
    asb_exit exit;
} guest_command;

/* The channel as a command whose first process lives, or NULL. */
guest_command *guest_running_command(guest_channel *channel);

/* Kills its whole tree now, because of these ASB_HIT_* limits (or none). */
void guest_command_kill(guest *g, guest_command *command, uint32_t hits);

/* Collects the children that have ended. */
void guest_reap(guest *g);

/* limits.c */

/* Does the periodic checks if they are due, and returns when they next are. */
uint64_t guest_tick(guest *g);

/* Notes the counters before a command starts, and completes its `exit` once it is over. */
void guest_account_start(guest *g, guest_command *command);
void guest_account_end(guest *g, guest_command *command);

/* Moves its deadline by the time that it has waited for its caller. Returns when to call again. */
uint64_t guest_account_stall(guest *g, guest_command *command, uint64_t now);

/* At its deadline, while its processes can still say how long they waited for a CPU. */
void guest_account_timeout(guest *g, guest_command *command);

/* Whether the kernel has killed one of its processes for memory. Adds the hit. */
bool guest_ran_out_of_memory(guest *g, guest_command *command);
