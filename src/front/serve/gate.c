/* The queue of runs. A waiter sleeps on a descriptor, so that it also wakes when its client leaves.
 */
#include "front/serve/gate.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "front/serve/lock.h"

typedef struct asb_gate_waiter {
    TAILQ_ENTRY(asb_gate_waiter) link;
    int wake_fd;
    bool admitted;
} waiter;

void asb_gate_init(asb_gate *gate, uint64_t most_active)
{
    *gate = (asb_gate){ .lock = PTHREAD_MUTEX_INITIALIZER, .most_active = most_active };
    TAILQ_INIT(&gate->waiters);
}

static void dequeue(asb_gate *gate, waiter *leaving)
{
    TAILQ_REMOVE(&gate->waiters, leaving, link);
    gate->load.queued--;
}

/* Straight to the first waiter, so that no newcomer can take it first. */
static void pass_turn_on(asb_gate *gate)
{
    waiter *next = TAILQ_FIRST(&gate->waiters);
    if (!next) {
        gate->load.active--;
        return;
    }
    dequeue(gate, next);
    next->admitted = true;
    eventfd_write(next->wake_fd, 1);
}

/* Called with the lock held, which it gives up while it sleeps. */
static int wait_for_turn(asb_gate *gate, int gone_fd, uint64_t deadline_ns)
{
    ASB_AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC);
    if (wake_fd < 0)
        return asb_errno();
    waiter self = { .wake_fd = wake_fd };
    TAILQ_INSERT_TAIL(&gate->waiters, &self, link);
    gate->load.queued++;

    struct pollfd events[] = { { wake_fd, POLLIN, 0 }, { gone_fd, POLLIN, 0 } };
    pthread_mutex_unlock(&gate->lock);
    (void)TEMP_FAILURE_RETRY(poll(events, ASB_COUNT(events), asb_timeout_ms(deadline_ns)));
    pthread_mutex_lock(&gate->lock);

    const bool gone = events[1].revents != 0;
    if (!self.admitted) {
        dequeue(gate, &self);
        return gone ? -ECANCELED : -ETIMEDOUT;
    }
    /* A server that stops cancels every request at once, and the runs among them free turns. */
    if (gone) {
        pass_turn_on(gate);
        return -ECANCELED;
    }
    return 0;
}

int asb_gate_enter(asb_gate *gate, int gone_fd, asb_gate_terms terms)
{
    ASB_LOCK(&gate->lock);
    if (gate->load.active < gate->most_active) {
        gate->load.active++;
        return 0;
    }
    if (gate->load.queued >= terms.most_queued)
        return -EBUSY;
    return wait_for_turn(gate, gone_fd, terms.deadline_ns);
}

void asb_gate_leave(asb_gate *gate)
{
    ASB_LOCK(&gate->lock);
    pass_turn_on(gate);
}

asb_gate_load asb_gate_get_load(asb_gate *gate)
{
    ASB_LOCK(&gate->lock);
    return gate->load;
}
