/* One output stream in bounded memory. */
#include "sandbox/capture.h"

#include <inttypes.h>

#include "base/text.h"

#define MARKER "\n[... %" PRIu64 " bytes omitted ...]\n"
#define MARKER_MAX 48

static size_t tail_limit(const asb_capture *capture)
{
    return capture->limit / 2;
}

void asb_capture_add(asb_capture *capture, const void *data, size_t size)
{
    capture->total += size;
    size_t keep = tail_limit(capture);
    size_t room = capture->limit > 0 ? capture->limit - keep - capture->head.size : size;
    size_t first = ASB_MIN(size, room);
    asb_buf_add(&capture->head, data, first);
    if (first == size)
        return;

    size_t last = ASB_MIN(size - first, keep);
    /* Letting the tail grow to twice its size moves each byte at most once. */
    if (capture->tail.size + last > 2 * keep)
        asb_buf_drop(&capture->tail, capture->tail.size + last - keep);
    asb_buf_add(&capture->tail, (const char *)data + size - last, last);
}

static bool continues_a_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The size without a last character that the cut left incomplete. */
static size_t whole_characters(const char *data, size_t size)
{
    for (size_t back = 1; back <= 3 && back <= size; back++) {
        const char *start = data + size - back;
        if (!continues_a_character(*start))
            return asb_utf8_length(start, back) > 0 ? size : size - back;
    }
    return size;
}

void asb_capture_finish(asb_capture *capture, asb_buf *out)
{
    asb_buf_free(out);
    *out = ASB_TAKE(capture->head, (asb_buf){ 0 });
    const char *tail = asb_buf_str(&capture->tail);
    const char *end = tail + capture->tail.size;

    if (asb_capture_truncated(capture)) {
        /* The marker counts against the limit, unless it would leave no room for the tail. */
        size_t keep = tail_limit(capture);
        keep -= keep > 2 * MARKER_MAX ? MARKER_MAX : 0;
        tail = end - ASB_MIN(capture->tail.size, keep);
        for (int i = 0; i < 3 && tail < end && continues_a_character(*tail); i++)
            tail++;
        asb_buf_truncate(out, whole_characters(out->data, out->size));
        asb_buf_printf(out, MARKER, capture->total - out->size - (uint64_t)(end - tail));
    }
    asb_buf_add(out, tail, (size_t)(end - tail));
    out->failed |= capture->tail.failed;
    asb_buf_free(&capture->tail);
}

void asb_capture_free(asb_capture *capture)
{
    asb_buf_free(&capture->head);
    asb_buf_free(&capture->tail);
}
