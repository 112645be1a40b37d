/* JSON values in the forms that the protocols share. Each function gives NULL without memory. */
#pragma once

#include "base/buf.h"
#include "core/policy/json.h"

json_t *asb_json_base64(const void *data, size_t size);

/* Milliseconds since 1970, and the same as an RFC 3339 string. */
int64_t asb_calendar_ms(void);
json_t *asb_json_time(int64_t calendar_ms);

/* Adds a value, which it takes, in the envelope that Connect's streams put around each message. */
enum { ASB_ENVELOPE_HEAD = 5, ASB_ENVELOPE_LAST = 2 };
void asb_buf_add_envelope(asb_buf *buf, uint8_t flags, json_t *value);

/* Adds a value, which it takes, as compact text. `flags` are jansson's. */
void asb_buf_add_dump(asb_buf *buf, json_t *value, size_t flags);
