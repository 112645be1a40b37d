/* libFuzzer target for the session and its channels, against a guest that has been taken over. */
#include <stdio.h>

#include "session_properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    session_tally tally = { 0 };
    const char *broken = broken_session_property(data, size, &tally);
    if (broken) {
        fprintf(stderr, "broken: %s\n", broken);
        abort();
    }
    return 0;
}
