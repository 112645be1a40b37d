/* One output stream in bounded memory: all of it up to a limit, and past that its start and end. */
#pragma once

#include "base/buf.h"

/* Start one as (asb_capture){ .limit = N }, where 0 keeps everything. */
typedef struct {
    uint64_t limit;
    uint64_t total; /* bytes seen */
    asb_buf head, tail;
} asb_capture;

void asb_capture_add(asb_capture *capture, const void *data, size_t size);

static inline bool asb_capture_truncated(const asb_capture *capture)
{
    return capture->limit > 0 && capture->total > capture->limit;
}

/* Moves what was kept, with a marker at any gap, into the empty buffer `out`. */
void asb_capture_finish(asb_capture *capture, asb_buf *out);
void asb_capture_free(asb_capture *capture);
