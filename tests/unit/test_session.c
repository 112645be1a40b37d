/* A seeded run of the session's fuzz target. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../fuzz/session_properties.h"

static void no_script_of_a_hostile_guest_breaks_a_session(void **state)
{
    (void)state;
    unsigned short seed[3] = { 20, 26, 14 };
    session_tally tally = { 0 };
    for (int round = 0; round < 400; round++) {
        uint8_t script[600];
        for (size_t i = 0; i < sizeof script; i++)
            script[i] = (uint8_t)(nrand48(seed) >> 8);
        const char *broken = broken_session_property(script, sizeof script, &tally);
        if (broken)
            fail_msg("script %d broke: %s", round, broken);
    }
    /* The scripts got far enough to mean something. */
    assert_in_range(tally.frames_read, 2000, SIZE_MAX);
    assert_in_range(tally.accepted, 1000, SIZE_MAX);
    assert_in_range(tally.overruns, 10, SIZE_MAX);
    assert_in_range(tally.forgeries, 10, SIZE_MAX);
    assert_in_range(tally.last_words, 10, SIZE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_script_of_a_hostile_guest_breaks_a_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
