/* Spreading a runner's jobs over the CPUs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "runner/seats.h"

#include <cmocka.h>

static uint32_t first_cpu_of_next(asb_seats *seats)
{
    uint32_t first_cpu;
    asb_seats_take(seats, &first_cpu);
    return first_cpu;
}

static void the_kernel_chooses_while_cpus_are_spare(void **state)
{
    (void)state;
    asb_seats seats;
    asb_seats_init(&seats, 4, 1);
    for (int job = 0; job < 3; job++)
        assert_int_equal(first_cpu_of_next(&seats), 0);
}

static void with_every_cpu_in_use_a_job_gets_those_that_fell_free(void **state)
{
    (void)state;
    asb_seats seats;
    asb_seats_init(&seats, 6, 2);
    first_cpu_of_next(&seats);
    first_cpu_of_next(&seats);
    assert_int_equal(first_cpu_of_next(&seats), 5);
    asb_seats_leave(&seats, 0);
    asb_seats_leave(&seats, 1);
    assert_int_equal(first_cpu_of_next(&seats), 1);
    assert_int_equal(first_cpu_of_next(&seats), 3);
}

static void jobs_with_no_cpu_limit_get_no_seat(void **state)
{
    (void)state;
    asb_seats seats;
    asb_seats_init(&seats, 2, 0);
    for (int job = 0; job < 4; job++)
        assert_int_equal(first_cpu_of_next(&seats), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_chooses_while_cpus_are_spare),
        cmocka_unit_test(with_every_cpu_in_use_a_job_gets_those_that_fell_free),
        cmocka_unit_test(jobs_with_no_cpu_limit_get_no_seat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
