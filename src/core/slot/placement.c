/*
 * Keeping a slot's work on the CPUs of its job, while a batch has one job on every CPU.
 *
 * A job that is forked there finds its page tables in the cache, and no wake-up has to wait behind
 * another slot's job. None of this is a protection, so a call that fails is ignored.
 */
#include <sys/socket.h>

#include "core/guest/cpus.h"
#include "core/slot/slot.h"

/* The guest cannot name a process of the outer PID namespace, so the holder moves the template. */
void slot_place_template(const guest *g, const slot *s)
{
    cpu_set_t cpus;
    guest_cpus_of_next_job(g, &cpus);
    send(s->holder_fd, &cpus, sizeof cpus, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void slot_place_guest(const guest *g, slot *s)
{
    if (g->cpus.first == 0)
        return;
    cpu_set_t cpus;
    guest_cpus_of_next_job(g, &cpus);
    s->guest_is_placed = sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

void slot_release_guest(const guest *g, slot *s)
{
    if (ASB_TAKE(s->guest_is_placed, false))
        sched_setaffinity(0, sizeof g->cpus.allowed, &g->cpus.allowed);
}
