/*
 * A growing byte buffer. A zeroed one is empty. When memory runs out it sets `failed` and ignores
 * further additions, so a run of them needs one check at its end.
 */
#pragma once

#include "base/util.h"

typedef struct {
    char *data; /* NULL until something is added; then a NUL follows the bytes */
    size_t size, capacity;
    bool failed;
} asb_buf;

#define ASB_AUTO_BUF ASB_AUTO(asb_buf_free)

void asb_buf_free(asb_buf *buf);

/* Room for `size` more bytes, or NULL. asb_buf_commit() adds those that were written. */
char *asb_buf_reserve(asb_buf *buf, size_t size);
void asb_buf_commit(asb_buf *buf, size_t size);

void asb_buf_add(asb_buf *buf, const void *data, size_t size);
void asb_buf_add_str(asb_buf *buf, const char *text);
void asb_buf_printf(asb_buf *buf, const char *format, ...) ASB_PRINTF(2, 3);

/* Removes bytes from the front, or all but the first `size`. Both keep the memory. */
void asb_buf_drop(asb_buf *buf, size_t size);
void asb_buf_truncate(asb_buf *buf, size_t size);

/* Hands over the bytes as a string for free() and empties the buffer. NULL if it failed. */
char *asb_buf_take(asb_buf *buf);

/* The bytes as a string, never NULL. */
static inline const char *asb_buf_str(const asb_buf *buf)
{
    return buf->data ? buf->data : "";
}
