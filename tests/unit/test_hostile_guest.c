/* The host against a guest that has been taken over: a thread that answers as each test says. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/io.h"
#include "provision/run.h"

typedef struct {
    /* These add the answer to EXEC and to FILE. Without one, the guest hangs up. */
    void (*on_exec)(asb_buf *out, uint32_t channel), (*on_file)(asb_buf *out, uint32_t channel);
    int fd;
    pthread_t thread;
} script;

static script *playing;

static void add_frame(asb_buf *out, uint32_t channel, asb_frame_type type, const void *body,
                      size_t size)
{
    size_t start = asb_frame_begin(out, channel, type);
    asb_buf_add(out, body, size);
    asb_frame_end(out, start, NULL);
}

static void *play(void *userdata)
{
    script *s = userdata;
    for (uint8_t header[ASB_FRAME_HEADER]; asb_read_exact(s->fd, header, sizeof header) == 0;) {
        asb_reader in = { header, sizeof header, false };
        uint32_t size = asb_get_u32(&in), channel = asb_get_u32(&in), type = asb_get_u32(&in);
        ASB_AUTO_FREE char *body = malloc(size + 1);
        ASB_AUTO_BUF asb_buf out = { 0 };
        asb_read_exact(s->fd, body, size);
        if (type == ASB_F_HELLO)
            add_frame(&out, 0, ASB_F_READY, "\0\0\0\1", 4);
        else if (type == ASB_F_EXEC && !s->on_exec)
            break;
        else if (type == ASB_F_EXEC || type == ASB_F_FILE)
            (type == ASB_F_EXEC ? s->on_exec : s->on_file)(&out, channel);
        send(s->fd, out.data, out.size, MSG_NOSIGNAL);
    }
    close(s->fd);
    return NULL;
}

static int open_fake(const asb_order *order, asb_link *link, asb_error *err)
{
    (void)err;
    (void)order;
    script *s = playing;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    link->stream_fd = pair[0];
    s->fd = pair[1];
    return -pthread_create(&s->thread, NULL, play, s);
}

static void close_fake(const asb_order *order, asb_link *link, bool orderly)
{
    (void)orderly;
    shutdown(link->stream_fd, SHUT_RDWR);
    (void)order;
    pthread_join(playing->thread, NULL);
}

static asb_result *run_against(script s)
{
    static const asb_backend fake = {
        .name = "fake", .never = ASB_PROTECTIONS_ALL, .open = open_fake, .close = close_fake
    };
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_JOB asb_job *job = NULL;
    asb_result *result = NULL;
    assert_int_equal(asb_policy_new("hardened", &policy, NULL), 0);
    policy->timeout_ms = policy->grace_ms = 1;
    assert_int_equal(asb_job_new(&job, NULL), 0);
    assert_int_equal(asb_job_set_argv(job, (const char *[]){ "true", NULL }, NULL), 0);
    if (s.on_file)
        assert_int_equal(asb_job_add_file_out(job, "*", NULL), 0);
    playing = &s;
    assert_int_equal(asb_run_with(policy, job, &(asb_run_options){ &fake }, &result, NULL), 0);
    return result;
}

static void exit_cleanly(asb_buf *out, uint32_t channel)
{
    size_t start = asb_frame_begin(out, channel, ASB_F_END);
    asb_put_u32(out, 0);
    asb_exit_write(out, &(asb_exit){ 0 });
    asb_frame_end(out, start, NULL);
}

static void give_file(asb_buf *out, uint32_t channel, const char *name, uint64_t size)
{
    size_t start = asb_frame_begin(out, channel, ASB_F_ENTRY);
    asb_file_entry_write(out, &(asb_file_entry){ name, 0, 0104755, size, 0 });
    asb_frame_end(out, start, NULL);
    add_frame(out, channel, ASB_F_DATA, "data", 4);
    add_frame(out, channel, ASB_F_END, "\0\0\0\0", 4);
}

static void give_plain_file(asb_buf *out, uint32_t channel)
{
    give_file(out, channel, "answer", 4);
}

static void an_honest_guest_is_believed_but_for_a_setuid_bit(void **state)
{
    (void)state;
    ASB_AUTO_RESULT asb_result *result = run_against((script){ exit_cleanly, give_plain_file });
    assert_int_equal(result->status, ASB_STATUS_OK);
    assert_string_equal(result->files[0].data.data, "data");
    assert_int_equal(result->files[0].mode, 0755);
}

static void give_escaping_name(asb_buf *out, uint32_t channel)
{
    give_file(out, channel, "../../.bashrc", 4);
}

static void give_more_than_announced(asb_buf *out, uint32_t channel)
{
    give_file(out, channel, "answer", 2);
}

static void announce_a_terabyte(asb_buf *out, uint32_t channel)
{
    give_file(out, channel, "answer", 1024 * ASB_GIB);
}

static void a_lie_about_a_file_is_an_error_and_returns_nothing(void **state)
{
    (void)state;
    const script lies[] = { { exit_cleanly, give_escaping_name },
                            { exit_cleanly, give_more_than_announced },
                            { exit_cleanly, announce_a_terabyte } };
    for (size_t i = 0; i < ASB_COUNT(lies); i++) {
        ASB_AUTO_RESULT asb_result *result = run_against(lies[i]);
        assert_int_equal(result->status, ASB_STATUS_ERROR);
        for (size_t at = 0; at < result->file_count; at++)
            assert_non_null(result->files[at].missing);
    }
}

static void send_huge_header(asb_buf *out, uint32_t channel)
{
    add_frame(out, channel, ASB_F_DATA, "so far", 6);
    asb_put_u32(out, UINT32_MAX);
    asb_put_u64(out, 0);
}

static void open_a_channel_unasked(asb_buf *out, uint32_t channel)
{
    add_frame(out, channel, ASB_F_DATA, "so far", 6);
    add_frame(out, ASB_GUEST_CHANNEL | 1, ASB_F_ACCEPT, "\0\0\0\0", 4);
}

static void never_end(asb_buf *out, uint32_t channel)
{
    add_frame(out, channel, ASB_F_DATA, "so far", 6);
}

static void a_guest_that_breaks_the_protocol_or_hangs_is_an_error(void **state)
{
    (void)state;
    const script faults[] = { { send_huge_header }, { open_a_channel_unasked }, { never_end } };
    for (size_t i = 0; i < ASB_COUNT(faults); i++) {
        ASB_AUTO_RESULT asb_result *result = run_against(faults[i]);
        assert_int_equal(result->status, ASB_STATUS_ERROR);
        assert_int_equal(result->exit_code, 125);
        assert_string_equal(result->out.data, "so far");
    }
}

static void a_guest_that_vanishes_is_never_ok(void **state)
{
    (void)state;
    ASB_AUTO_RESULT asb_result *result = run_against((script){ 0 });
    assert_int_equal(result->status, ASB_STATUS_ERROR);
    assert_false(result->out_of_memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_honest_guest_is_believed_but_for_a_setuid_bit),
        cmocka_unit_test(a_lie_about_a_file_is_an_error_and_returns_nothing),
        cmocka_unit_test(a_guest_that_breaks_the_protocol_or_hangs_is_an_error),
        cmocka_unit_test(a_guest_that_vanishes_is_never_ok),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
