/* What must hold for any bytes given as a stream. Shared by the fuzzer and the seeded test. */
#pragma once

#include "core/wire/message.h"
#include "core/wire/plan.h"

/* Decodes a body by its type and encodes it again. False if it is refused, or has no decoder. */
static inline bool reencode(asb_frame frame, asb_buf *out)
{
    ASB_AUTO(asb_plan_free) asb_plan plan = { 0 };
    ASB_AUTO(asb_setup_free) asb_setup setup = { 0 };
    ASB_AUTO(asb_exec_free) asb_exec exec = { 0 };
    asb_file_request request;
    asb_file_entry entry;
    asb_exit exit;
    if (frame.type == ASB_F_PLAN && asb_plan_read(&frame.body, &plan) == 0)
        asb_plan_write(out, &plan);
    if (frame.type == ASB_F_HELLO && asb_setup_read(&frame.body, &setup) == 0)
        asb_setup_write(out, &setup);
    if (frame.type == ASB_F_EXEC && asb_exec_read(&frame.body, &exec) == 0)
        asb_exec_write(out, &exec);
    if (frame.type == ASB_F_FILE && asb_file_request_read(&frame.body, &request) == 0)
        asb_file_request_write(out, &request);
    if (frame.type == ASB_F_ENTRY && asb_file_entry_read(&frame.body, &entry) == 0)
        asb_file_entry_write(out, &entry);
    if (frame.type == ASB_F_END) {
        uint32_t error = asb_get_u32(&frame.body);
        if (asb_exit_read(&frame.body, &exit) == 0) {
            asb_put_u32(out, error);
            asb_exit_write(out, &exit);
        }
    }
    return out->size > 0;
}

static inline const char *broken_frame_property(const uint8_t *start, size_t size, asb_frame frame,
                                                size_t *decoded)
{
    if (frame.body.left > ASB_FRAME_MAX || frame.body.at != start + ASB_FRAME_HEADER ||
        size != ASB_FRAME_HEADER + frame.body.left)
        return "a frame is bounded, and is exactly the bytes that were consumed";
    asb_frame ignored;
    if (asb_frame_read(&(asb_reader){ start, size - 1, false }, NULL, &ignored) != -EAGAIN)
        return "a frame waits for its last byte";
    ASB_AUTO_BUF asb_buf again = { 0 };
    if (!reencode(frame, &again))
        return NULL;
    ++*decoded;
    bool same = again.size == frame.body.left && !memcmp(again.data, frame.body.at, again.size);
    return same ? NULL : "a message has only one encoding";
}

/* Returns the property that broke, or NULL. Adds the messages that were accepted to `decoded`. */
static inline const char *broken_stream_property(const uint8_t *data, size_t size, size_t *decoded)
{
    asb_frame frame;
    asb_seal seal = { .on = true };
    bool accepted = asb_frame_read(&(asb_reader){ data, size, false }, &seal, &frame) == 0;
    if (seal.sequence != accepted)
        return "only a frame with the right tag advances the seal";
    for (asb_reader in = { data, size, false };;) {
        const asb_reader before = in;
        if (asb_frame_read(&in, NULL, &frame) < 0)
            return in.at == before.at && in.left == before.left ? NULL
                                                                : "a failure consumes nothing";
        const char *broken =
            broken_frame_property(before.at, before.left - in.left, frame, decoded);
        if (broken)
            return broken;
    }
}
