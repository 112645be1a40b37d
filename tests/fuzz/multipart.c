/* Any bytes as a multipart form: every part must lie within the body. */
#include <assert.h>

/* The server is no part of the library, so the code under test comes in whole. */
#include "front/serve/http/multipart.c" /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *body = (const char *)data;
    asb_multipart form;
    if (asb_multipart_open("multipart/form-data; boundary=b", body, size, &form) < 0)
        return 0;
    for (asb_part part; asb_multipart_next(&form, &part) > 0;) {
        assert(part.data >= body && part.size <= size - (size_t)(part.data - body));
        assert(strlen(part.filename) < sizeof part.filename);
    }
    return 0;
}
