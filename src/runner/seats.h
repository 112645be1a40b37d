/*
 * Which CPUs each of a runner's jobs is pinned to. A job normally stays where the kernel forked it.
 * But when jobs fill every CPU, that is often beside another, while a third's CPU falls idle.
 */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdint.h>

/* A seat is `width` of the allowed CPUs in a row. */
typedef struct {
    pthread_mutex_t lock;
    uint32_t count, width;
    uint32_t crowded_for; /* jobs until we leave it to the kernel again */
    uint32_t sitting[CPU_SETSIZE];
} asb_seats;

void asb_seats_init(asb_seats *seats, uint32_t cpus, uint32_t width);

/* Takes the emptiest seat. `ret_first_cpu` is for asb_setup, and 0 while there are CPUs to spare.
 */
uint32_t asb_seats_take(asb_seats *seats, uint32_t *ret_first_cpu);
void asb_seats_leave(asb_seats *seats, uint32_t seat);
