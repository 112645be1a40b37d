/* The server's queue of runs. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/util.h"
#include "front/serve/gate.c" /* NOLINT(bugprone-suspicious-include) */

#include <cmocka.h>

static const asb_gate_terms patient = { .most_queued = 8, .deadline_ns = ASB_NEVER };

typedef struct {
    asb_gate *gate;
    pthread_t thread;
    int gone_fd, status;
} client;

static void *enter(void *userdata)
{
    client *c = userdata;
    c->status = asb_gate_enter(c->gate, c->gone_fd, patient);
    return NULL;
}

static void join_queue(asb_gate *gate, client *c)
{
    *c = (client){ .gate = gate, .gone_fd = eventfd(0, EFD_CLOEXEC) };
    assert_true(c->gone_fd >= 0);
    const uint64_t ahead = asb_gate_get_load(gate).queued;
    assert_int_equal(pthread_create(&c->thread, NULL, enter, c), 0);
    while (asb_gate_get_load(gate).queued == ahead)
        sched_yield();
}

static int outcome_of(client *c)
{
    assert_int_equal(pthread_join(c->thread, NULL), 0);
    asb_closep(&c->gone_fd);
    return c->status;
}

/* A gate for one run, which is taken. Its lock is recursive, so a test can hold it over calls. */
static void fill(asb_gate *gate)
{
    asb_gate_init(gate, 1);
    gate->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    assert_int_equal(asb_gate_enter(gate, -1, patient), 0);
}

/* As when the server stops: the run ends for the same reason that the waiter must not start. */
static void cancel_and_give_turn(asb_gate *gate, const client *c)
{
    pthread_mutex_lock(&gate->lock);
    eventfd_write(c->gone_fd, 1);
    asb_gate_leave(gate);
    pthread_mutex_unlock(&gate->lock);
}

static void a_waiter_that_is_cancelled_as_its_turn_comes_gives_it_back(void **state)
{
    (void)state;
    asb_gate gate;
    client cancelled;
    fill(&gate);
    join_queue(&gate, &cancelled);
    cancel_and_give_turn(&gate, &cancelled);
    assert_int_equal(outcome_of(&cancelled), -ECANCELED);
    assert_int_equal(asb_gate_get_load(&gate).active, 0);
}

static void the_turn_then_goes_to_the_next_waiter(void **state)
{
    (void)state;
    asb_gate gate;
    client cancelled, next;
    fill(&gate);
    join_queue(&gate, &cancelled);
    join_queue(&gate, &next);
    cancel_and_give_turn(&gate, &cancelled);
    assert_int_equal(outcome_of(&cancelled), -ECANCELED);
    assert_int_equal(outcome_of(&next), 0);
    assert_int_equal(asb_gate_get_load(&gate).active, 1);
    assert_int_equal(asb_gate_get_load(&gate).queued, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_waiter_that_is_cancelled_as_its_turn_comes_gives_it_back),
        cmocka_unit_test(the_turn_then_goes_to_the_next_waiter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
