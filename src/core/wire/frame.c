/* Frames and the fields inside them. */
#include "core/wire/frame.h"

#include <endian.h>

#include "core/wire/siphash.h"

static const uint8_t *take(asb_reader *in, size_t size)
{
    if (in->failed || size > in->left) {
        in->failed = true;
        return NULL;
    }
    const uint8_t *start = in->at;
    in->at += size;
    in->left -= size;
    return start;
}

int asb_frame_read(asb_reader *in, asb_seal *seal, asb_frame *ret)
{
    if (in->left < ASB_FRAME_HEADER)
        return -EAGAIN;
    asb_reader rest = *in;
    const size_t size = asb_get_u32(&rest);
    if (size > ASB_FRAME_MAX) /* first, so that a peer cannot make us buffer gigabytes */
        return -EMSGSIZE;
    const uint32_t channel = asb_get_u32(&rest);
    const uint32_t type = asb_get_u32(&rest);
    const uint8_t *body = take(&rest, size);
    if (rest.failed)
        return -EAGAIN;
    if (seal && seal->on) {
        const uint64_t tag = asb_get_u64(&rest);
        if (rest.failed)
            return -EAGAIN;
        /* The sequence number is part of the hash, so a frame cannot be replayed or left out. */
        if (tag != asb_siphash(seal->key, seal->sequence, in->at, ASB_FRAME_HEADER + size))
            return -EBADMSG;
        seal->sequence++;
    }
    *ret = (asb_frame){ channel, type, { body, size, false } };
    *in = rest;
    return 0;
}

size_t asb_frame_begin(asb_buf *out, uint32_t channel, asb_frame_type type)
{
    size_t start = out->size;
    asb_put_u32(out, 0);
    asb_put_u32(out, channel);
    asb_put_u32(out, type);
    return start;
}

void asb_frame_end(asb_buf *out, size_t start, asb_seal *seal)
{
    if (out->failed)
        return;
    size_t length = out->size - start;
    uint32_t size = htobe32((uint32_t)(length - ASB_FRAME_HEADER));
    memcpy(out->data + start, &size, sizeof size);
    if (seal && seal->on)
        asb_put_u64(out, asb_siphash(seal->key, seal->sequence++, out->data + start, length));
}

void asb_put_u32(asb_buf *out, uint32_t value)
{
    value = htobe32(value);
    asb_buf_add(out, &value, sizeof value);
}

void asb_put_u64(asb_buf *out, uint64_t value)
{
    value = htobe64(value);
    asb_buf_add(out, &value, sizeof value);
}

void asb_put_bytes(asb_buf *out, const void *data, size_t size)
{
    asb_put_u32(out, (uint32_t)size);
    asb_buf_add(out, data, size);
}

void asb_put_str(asb_buf *out, const char *text)
{
    if (!text)
        text = "";
    asb_put_bytes(out, text, strlen(text) + 1);
}

void asb_put_strv(asb_buf *out, const asb_strv *list)
{
    out->failed |= list->failed;
    asb_put_u32(out, (uint32_t)list->count);
    for (size_t i = 0; i < list->count; i++)
        asb_put_str(out, list->items[i]);
}

uint32_t asb_get_u32(asb_reader *in)
{
    uint32_t value = 0;
    const uint8_t *bytes = take(in, sizeof value);
    if (bytes)
        memcpy(&value, bytes, sizeof value);
    return be32toh(value);
}

uint64_t asb_get_u64(asb_reader *in)
{
    const uint64_t high = asb_get_u32(in);
    const uint64_t low = asb_get_u32(in);
    if (in->failed)
        return 0;
    return high << 32 | low;
}

asb_reader asb_get_bytes(asb_reader *in)
{
    size_t size = asb_get_u32(in);
    const uint8_t *bytes = take(in, size);
    if (in->failed)
        return (asb_reader){ .failed = true };
    return (asb_reader){ bytes, size, false };
}

const char *asb_get_str(asb_reader *in)
{
    asb_reader text = asb_get_bytes(in);
    if (text.left > 0 && memchr(text.at, '\0', text.left) == text.at + text.left - 1)
        return (const char *)text.at;
    in->failed = true;
    return "";
}

void asb_get_strv(asb_reader *in, asb_strv *list)
{
    for (uint32_t count = asb_get_u32(in); count > 0 && !in->failed; count--)
        asb_strv_add(list, asb_get_str(in));
    in->failed |= list->failed;
}
