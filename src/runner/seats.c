/* Which CPUs each of a runner's jobs is pinned to. */
#include "runner/seats.h"

void asb_seats_init(asb_seats *seats, uint32_t cpus, uint32_t width)
{
    *seats = (asb_seats){ PTHREAD_MUTEX_INITIALIZER, width > 0 ? cpus / width : 0, width };
}

uint32_t asb_seats_take(asb_seats *seats, uint32_t *ret_first_cpu)
{
    pthread_mutex_lock(&seats->lock);
    uint32_t best = 0, jobs = 1;
    for (uint32_t seat = 0; seat < seats->count; seat++) {
        jobs += seats->sitting[seat];
        if (seats->sitting[seat] < seats->sitting[best])
            best = seat;
    }
    seats->sitting[best]++;
    /* It lasts a while, because some of a full batch's workers are always between jobs. */
    if (seats->count > 1 && jobs >= seats->count)
        seats->crowded_for = 4 * seats->count;
    else if (seats->crowded_for > 0)
        seats->crowded_for--;
    *ret_first_cpu = seats->crowded_for > 0 ? 1 + best * seats->width : 0;
    pthread_mutex_unlock(&seats->lock);
    return best;
}

void asb_seats_leave(asb_seats *seats, uint32_t seat)
{
    pthread_mutex_lock(&seats->lock);
    seats->sitting[seat]--;
    pthread_mutex_unlock(&seats->lock);
}
