/* Lets a fixed number of runs go at once, and a fixed number more wait, first come first served. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/queue.h>

typedef struct {
    uint64_t active, queued;
} asb_gate_load;

typedef struct {
    pthread_mutex_t lock;
    asb_gate_load load;
    uint64_t most_active;
    TAILQ_HEAD(, asb_gate_waiter) waiters;
} asb_gate;

void asb_gate_init(asb_gate *gate, uint64_t most_active);

typedef struct {
    uint64_t most_queued; /* -EBUSY at once when this many wait already */
    uint64_t deadline_ns; /* -ETIMEDOUT then; or ASB_NEVER */
} asb_gate_terms;

/* Blocks for a turn. -ECANCELED when `gone_fd` is ready. */
int asb_gate_enter(asb_gate *gate, int gone_fd, asb_gate_terms terms);
void asb_gate_leave(asb_gate *gate);

asb_gate_load asb_gate_get_load(asb_gate *gate);
