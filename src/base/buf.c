/* A growing byte buffer. */
#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

void asb_buf_free(asb_buf *buf)
{
    free(buf->data);
    *buf = (asb_buf){ 0 };
}

char *asb_buf_reserve(asb_buf *buf, size_t size)
{
    if (buf->failed || size > SIZE_MAX / 4 - buf->size) {
        buf->failed = true;
        return NULL;
    }
    size_t needed = buf->size + size + 1;
    if (!buf->data || needed > buf->capacity) {
        size_t capacity = ASB_MAX(needed + 64, buf->capacity * 2);
        char *data = realloc(buf->data, capacity);
        if (!data) {
            buf->failed = true;
            return NULL;
        }
        data[buf->size] = '\0';
        buf->data = data;
        buf->capacity = capacity;
    }
    return buf->data + buf->size;
}

void asb_buf_commit(asb_buf *buf, size_t size)
{
    buf->size += size;
    buf->data[buf->size] = '\0';
}

void asb_buf_add(asb_buf *buf, const void *data, size_t size)
{
    char *room = asb_buf_reserve(buf, size);
    if (!room)
        return;
    if (size > 0)
        memcpy(room, data, size);
    asb_buf_commit(buf, size);
}

void asb_buf_add_str(asb_buf *buf, const char *text)
{
    asb_buf_add(buf, text, strlen(text));
}

void asb_buf_printf(asb_buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *room = asb_buf_reserve(buf, length < 0 ? SIZE_MAX : (size_t)length);
    if (!room)
        return;
    va_start(args, format);
    vsnprintf(room, (size_t)length + 1, format, args);
    va_end(args);
    asb_buf_commit(buf, (size_t)length);
}

void asb_buf_drop(asb_buf *buf, size_t size)
{
    if (size == 0 || !buf->data)
        return;
    size = ASB_MIN(size, buf->size);
    memmove(buf->data, buf->data + size, buf->size - size + 1);
    buf->size -= size;
}

void asb_buf_truncate(asb_buf *buf, size_t size)
{
    if (size >= buf->size)
        return;
    buf->size = size;
    buf->data[size] = '\0';
}

char *asb_buf_take(asb_buf *buf)
{
    char *data = asb_buf_reserve(buf, 0) ? ASB_TAKE(buf->data, NULL) : NULL;
    asb_buf_free(buf);
    return data;
}
