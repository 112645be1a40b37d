/* The frame decoder, against whole, damaged and forged streams. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../fuzz/frame_properties.h"

enum { MESSAGES = 6 };

#define ADD_FRAME(out, type, statements)                                                           \
    do {                                                                                           \
        size_t start = asb_frame_begin(out, 1, type);                                              \
        statements;                                                                                \
        asb_frame_end(out, start, NULL);                                                           \
    } while (0)

static void add_each_message(asb_buf *out)
{
    ASB_AUTO(asb_plan_free) asb_plan plan = { .uid = 7 };
    ASB_AUTO(asb_setup_free) asb_setup setup = { .workdir = "/work", .port_count = 2 };
    ASB_AUTO(asb_exec_free) asb_exec exec = { .cwd = "a", .timeout_ms = 10 };
    const asb_file_request request = { ASB_FILE_RENAME, 0644, "from", "to" };
    const asb_file_entry entry = { "name", 0, 0644, 3, 4 };
    const asb_exit exit = { .code = 3, .wall_ns = 5 };
    asb_root_add(&plan.root, ASB_NODE_BIND, 0, "/usr", "/usr", 0);
    asb_strv_add(&setup.env, "A=b");
    asb_strv_add_all(&exec.argv, "echo", "");
    ADD_FRAME(out, ASB_F_PLAN, asb_plan_write(out, &plan));
    ADD_FRAME(out, ASB_F_HELLO, asb_setup_write(out, &setup));
    ADD_FRAME(out, ASB_F_EXEC, asb_exec_write(out, &exec));
    ADD_FRAME(out, ASB_F_FILE, asb_file_request_write(out, &request));
    ADD_FRAME(out, ASB_F_ENTRY, asb_file_entry_write(out, &entry));
    ADD_FRAME(out, ASB_F_END, asb_put_u32(out, 0); asb_exit_write(out, &exit));
}

static size_t check_stream(const void *data, size_t size)
{
    size_t decoded = 0;
    const char *broken = broken_stream_property(data, size, &decoded);
    if (broken)
        fail_msg("broken: %s", broken);
    return decoded;
}

static void every_message_survives_a_round_trip(void **state)
{
    (void)state;
    ASB_AUTO_BUF asb_buf stream = { 0 };
    add_each_message(&stream);
    assert_int_equal(check_stream(stream.data, stream.size), MESSAGES);
}

static void damaged_streams_keep_the_properties(void **state)
{
    (void)state;
    enum { ROUNDS = 20000 };
    ASB_AUTO_BUF asb_buf stream = { 0 };
    add_each_message(&stream);
    unsigned short seed[3] = { 1, 2, 3 };
    size_t decoded = 0;
    for (int round = 0; round < ROUNDS; round++) {
        /* Of the exact size, so that a sanitizer sees a read past the end. */
        size_t size = round % 4 ? stream.size : 1 + (size_t)nrand48(seed) % stream.size;
        ASB_AUTO_FREE uint8_t *copy = malloc(size);
        assert_non_null(copy);
        memcpy(copy, stream.data, size);
        for (int flips = round % 5; flips >= 0; flips--)
            copy[(size_t)nrand48(seed) % size] ^= 1U << nrand48(seed) % 8;
        decoded += check_stream(copy, size);
    }
    assert_in_range(decoded, ROUNDS, ROUNDS * (MESSAGES - 1));
}

static void an_oversized_frame_is_refused_at_its_header(void **state)
{
    (void)state;
    for (uint32_t extra = 0; extra <= 1; extra++) {
        ASB_AUTO_BUF asb_buf header = { 0 };
        asb_put_u32(&header, ASB_FRAME_MAX + extra);
        asb_put_u64(&header, ASB_F_DATA);
        asb_reader in = { (const uint8_t *)header.data, header.size, false };
        assert_int_equal(asb_frame_read(&in, NULL, &(asb_frame){ 0 }), extra ? -EMSGSIZE : -EAGAIN);
    }
}

static void a_sealed_frame_cannot_be_changed_or_replayed(void **state)
{
    (void)state;
    asb_seal writer = { .on = true, .key = "sixteen bytes!!" }, reader = writer;
    ASB_AUTO_BUF asb_buf out = { 0 };
    size_t start = asb_frame_begin(&out, 1, ASB_F_DATA);
    asb_buf_add_str(&out, "output");
    asb_frame_end(&out, start, &writer);
    uint8_t *bytes = (uint8_t *)out.data;
    asb_frame frame;
    for (size_t bit = 0; bit < 8 * out.size; bit++) {
        bytes[bit / 8] ^= 1U << bit % 8;
        assert_true(asb_frame_read(&(asb_reader){ bytes, out.size, false }, &reader, &frame) < 0);
        bytes[bit / 8] ^= 1U << bit % 8;
    }
    for (int replays = 0; replays <= 1; replays++)
        assert_int_equal(asb_frame_read(&(asb_reader){ bytes, out.size, false }, &reader, &frame),
                         replays ? -EBADMSG : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_survives_a_round_trip),
        cmocka_unit_test(damaged_streams_keep_the_properties),
        cmocka_unit_test(an_oversized_frame_is_refused_at_its_header),
        cmocka_unit_test(a_sealed_frame_cannot_be_changed_or_replayed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
