/* The reader of TLS server names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "egress/tls.h"

static void add_length(asb_buf *out, size_t length)
{
    asb_buf_add(out, (const uint8_t[]){ length >> 8, length & 0xff }, 2);
}

/* A hello with `copies` server-name extensions, in records of at most `record_size` bytes. */
static asb_buf hello(const char *name, size_t name_size, size_t copies, size_t record_size)
{
    /* Version, random, no session, one cipher suite, no compression. */
    static const uint8_t fixed[41] = { 3, 3, [36] = 2, 0x13, 1, 1, 0 };
    size_t extensions_size = copies * (name_size + 9);
    ASB_AUTO_BUF asb_buf message = { 0 };
    asb_buf records = { 0 };

    asb_buf_add(&message, "\1\0", 2);
    add_length(&message, sizeof fixed + 2 + extensions_size);
    asb_buf_add(&message, fixed, sizeof fixed);
    add_length(&message, extensions_size);
    for (size_t i = 0; i < copies; i++) {
        add_length(&message, 0);
        add_length(&message, name_size + 5);
        add_length(&message, name_size + 3);
        asb_buf_add(&message, "", 1);
        add_length(&message, name_size);
        asb_buf_add(&message, name, name_size);
    }
    for (size_t at = 0; at < message.size; at += record_size) {
        size_t size = ASB_MIN(record_size, message.size - at);
        asb_buf_add(&records, "\26\3\1", 3);
        add_length(&records, size);
        asb_buf_add(&records, message.data + at, size);
    }
    return records;
}

static asb_tls_hello classify(asb_buf bytes)
{
    asb_host name;
    asb_tls_hello found = asb_tls_read_hello((const uint8_t *)bytes.data, bytes.size, &name);
    asb_buf_free(&bytes);
    return found;
}

static void the_name_is_found_however_the_hello_is_split(void **state)
{
    (void)state;
    for (size_t record_size = 1; record_size < 80; record_size++) {
        ASB_AUTO_BUF asb_buf bytes = hello("Example.COM", 11, 1, record_size);
        const uint8_t *data = (const uint8_t *)bytes.data;
        asb_host name;

        for (size_t size = 0; size < bytes.size; size++)
            assert_int_equal(asb_tls_read_hello(data, size, &name), ASB_TLS_INCOMPLETE);
        assert_int_equal(asb_tls_read_hello(data, bytes.size, &name), ASB_TLS_NAMED);
        assert_string_equal(name.text, "example.com");
    }
}

static void a_hello_may_have_one_valid_name_or_none(void **state)
{
    (void)state;
    assert_int_equal(classify(hello("", 0, 0, 512)), ASB_TLS_UNNAMED);
    assert_int_equal(classify(hello("a.test", 6, 2, 512)), ASB_TLS_MALFORMED);
    assert_int_equal(classify(hello("a.test\0.b.test", 14, 1, 512)), ASB_TLS_MALFORMED);
    assert_int_equal(classify(hello("", 0, 1, 512)), ASB_TLS_MALFORMED);
    assert_int_equal(classify(hello("a.test", 6, 2000, 512)), ASB_TLS_MALFORMED);
}

static void another_record_cannot_go_before_the_hello(void **state)
{
    (void)state;
    asb_host name;

    assert_int_equal(asb_tls_read_hello((const uint8_t *)"\25\3\1\0\2\1\0", 7, &name),
                     ASB_TLS_MALFORMED);
    assert_int_equal(asb_tls_read_hello((const uint8_t *)"SSH-2.0", 7, &name), ASB_TLS_OTHER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_name_is_found_however_the_hello_is_split),
        cmocka_unit_test(a_hello_may_have_one_valid_name_or_none),
        cmocka_unit_test(another_record_cannot_go_before_the_hello),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
