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
    asb_gate_load load, most;
    TAILQ_HEAD(, asb_gate_waiter) waiters;
} asb_gate;

void asb_gate_init(asb_gate *gate, uint64_t most_active, uint64_t most_queued);

/* Blocks for a turn. -EBUSY at once when the queue is full; -ECANCELED when `gone_fd` is ready. */
int asb_gate_enter(asb_gate *gate, int gone_fd);
void asb_gate_leave(asb_gate *gate);

asb_gate_load asb_gate_get_load(asb_gate *gate);
