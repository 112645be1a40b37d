/* Separates an interpreter's packets from its output. See packet.h. */
#include "sandbox/cells/packet.h"

enum { HEADER_SIZE = ASB_MARKER_SIZE + 3 };

/* How many bytes come before the marker, or before a start of it that the data cuts short. */
static size_t plain_size(const uint8_t *marker, const char *data, size_t size)
{
    const char *end = data + size;
    for (const char *at = data; (at = memchr(at, marker[0], end - at)); at++)
        if (memcmp(at, marker, ASB_MIN((size_t)(end - at), (size_t)ASB_MARKER_SIZE)) == 0)
            return at - data;
    return size;
}

void asb_splitter_feed(asb_splitter *splitter, const void *data, size_t size, asb_packet_fn *fn,
                       void *userdata)
{
    asb_buf_add(&splitter->held, data, size);
    const char *at = asb_buf_str(&splitter->held);
    size_t left = splitter->held.size;

    while (left > 0) {
        size_t used = plain_size(splitter->marker, at, left);
        if (used > 0) {
            fn(userdata, ASB_PLAIN_OUTPUT, at, used);
        } else {
            if (left < HEADER_SIZE)
                break;
            const uint8_t *header = (const uint8_t *)at + ASB_MARKER_SIZE;
            size_t body_size = (size_t)header[1] << 8 | header[2];
            if (body_size > left - HEADER_SIZE)
                break;
            fn(userdata, header[0], at + HEADER_SIZE, body_size);
            used = HEADER_SIZE + body_size;
        }
        at += used;
        left -= used;
    }
    asb_buf_drop(&splitter->held, splitter->held.size - left);
}
