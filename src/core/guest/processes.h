/* Finding and ending the sandbox's processes, with no fork and no allocation. */
#pragma once

#include "base/path.h"
#include "core/guest/guest.h"

typedef struct {
    pid_t pid, parent, group, session;
    pid_t living_thread; /* through which its memory can be read */
    bool dead;           /* a zombie with no thread left */
    bool runnable, stopped;
    uint32_t threads;
    uint64_t cpu_ns, faults; /* its own, and those of the children it has waited for */
    uint64_t resident_bytes;
} guest_process;

/* One command's processes. */
typedef struct {
    pid_t leader;
    uint32_t id;
} guest_tree;

int guest_processes_init(guest *g);

/* Visits each process of `tree` or, for NULL, of the sandbox. The guest is never among them. */
typedef void guest_process_fn(void *userdata, const guest_process *process);
void guest_processes_each(const guest *g, const guest_tree *tree, guest_process_fn *visit,
                          void *userdata);

/* Visits each entry of its /proc/PID/fd. A process that is not dumpable shows none. */
void guest_process_each_descriptor(const guest *g, const guest_process *process,
                                   asb_visit_fn *visit, void *userdata);

bool guest_tree_holds(const guest *g, const guest_tree *tree, const guest_process *process);

/* The tree that holds a process, by its tag alone. False for one that has no tag yet. */
bool guest_tree_of(const guest *g, const guest_process *process, guest_tree *ret);

/* The exact CPU time of all its threads, or 0 where that cannot be read. */
uint64_t guest_process_clock_ns(pid_t pid);

/* Visits each entry of its /proc/PID/task. */
void guest_process_each_thread(const guest *g, const guest_process *process, asb_visit_fn *visit,
                               void *userdata);

/* False once it has gone. */
bool guest_process_read(const guest *g, pid_t pid, guest_process *ret);

/* Signals each process of `tree` (NULL: all), and says whether there was any. */
bool guest_processes_signal(const guest *g, const guest_tree *tree, int signal);

/* Stops each process that is not stopped, and then continues just those. Reap none in between. */
void guest_processes_pause(const guest *g);
void guest_processes_resume(void);

/* Kills and reaps every process. */
void guest_processes_end_all(guest *g);

/* The value of g->tag_resource that marks the processes of command number `id`. */
uint64_t guest_tree_tag(const guest *g, uint32_t id);
