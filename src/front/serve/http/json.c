/* Builds and writes JSON values. */
#include "front/serve/http/json.h"

#include <endian.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"

json_t *asb_json_base64(const void *data, size_t size)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_add_base64(&text, data, size);
    return text.failed ? NULL : json_stringn_nocheck(asb_buf_str(&text), text.size);
}

int64_t asb_calendar_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

json_t *asb_json_time(int64_t calendar_ms)
{
    const int64_t last_ms = 253402300799999; /* the year has four digits */
    calendar_ms = ASB_MIN(ASB_MAX(calendar_ms, 0), last_ms);
    const time_t seconds = calendar_ms / 1000;
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&seconds, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    return json_sprintf("%s.%03dZ", text, (int)(calendar_ms % 1000));
}

static int add_piece(const char *data, size_t size, void *buf)
{
    asb_buf_add(buf, data, size);
    return 0;
}

void asb_buf_add_dump(asb_buf *buf, json_t *value, size_t flags)
{
    flags |= JSON_COMPACT | JSON_REAL_PRECISION(15);
    if (!value || json_dump_callback(value, add_piece, buf, flags) < 0)
        buf->failed = true;
    json_decref(value);
}

void asb_buf_add_envelope(asb_buf *buf, uint8_t flags, json_t *value)
{
    const size_t start = buf->size;
    const uint8_t head[ASB_ENVELOPE_HEAD] = { flags };
    asb_buf_add(buf, head, sizeof head);
    asb_buf_add_dump(buf, value, 0);
    if (buf->failed)
        return;
    const uint32_t size = htobe32((uint32_t)(buf->size - start - sizeof head));
    memcpy(buf->data + start + 1, &size, sizeof size);
}
