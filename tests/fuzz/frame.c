/* libFuzzer target for the frame decoder and the messages inside frames. */
#include <stdio.h>

#include "frame_properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t decoded = 0;
    const char *broken = broken_stream_property(data, size, &decoded);
    if (broken) {
        fprintf(stderr, "broken: %s\n", broken);
        abort();
    }
    return 0;
}
