/* Splitting a multipart form. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* The server is no part of the library, so the code under test comes in whole. */
#include "front/serve/http/multipart.c" /* NOLINT(bugprone-suspicious-include) */

#define TYPE "multipart/form-data; boundary=b"
#define PART(disposition, data)                                                                    \
    "--b\r\nContent-Disposition: form-data; " disposition "\r\n\r\n" data "\r\n"

/* What asb_multipart_next() gives after the last part that it could read. */
static int read_to_end(const char *type, const char *body, size_t size, asb_part *ret_last)
{
    asb_multipart form;
    int status = asb_multipart_open(type, body, size, &form) ?: 1;
    while (status > 0)
        status = asb_multipart_next(&form, ret_last);
    return status;
}

static void parts_keep_their_bytes_and_may_be_empty(void **state)
{
    (void)state;
    const char body[] = PART("name=file", "") PART("name=\"file\"", "a\0\r\n--") "--b--\r\n";
    asb_multipart form;
    asb_part part = { 0 };
    assert_int_equal(asb_multipart_open(TYPE, body, sizeof body - 1, &form), 0);
    assert_int_equal(asb_multipart_next(&form, &part), 1);
    assert_int_equal(part.size, 0);
    assert_int_equal(asb_multipart_next(&form, &part), 1);
    assert_string_equal(part.name, "file");
    assert_int_equal(part.size, 6);
    assert_memory_equal(part.data, "a\0\r\n--", 6);
    assert_int_equal(asb_multipart_next(&form, &part), 0);
}

static void a_file_name_loses_its_escapes_and_cannot_pose_as_a_parameter(void **state)
{
    (void)state;
    const char body[] = PART("filename=\"a%22\\\"; name=b%41\"; name=\"file\"", "") "--b--";
    asb_part part;
    assert_int_equal(read_to_end("multipart/x; a=1; Boundary=\"b\"", body, sizeof body - 1, &part),
                     0);
    assert_string_equal(part.filename, "a\"\"; name=b%41");
    assert_string_equal(part.name, "file");
}

static void a_form_cut_anywhere_is_refused(void **state)
{
    (void)state;
    const char body[] = PART("name=file; filename=\"x\"", "data") "--b--";
    asb_part part;
    for (size_t size = 0; size < sizeof body - 1; size++)
        assert_int_equal(read_to_end(TYPE, body, size, &part), -EINVAL);
    assert_int_equal(read_to_end(TYPE, body, sizeof body - 1, &part), 0);
}

static void a_missing_boundary_or_a_nul_in_a_name_is_refused(void **state)
{
    (void)state;
    const char good[] = PART("name=file", "") "--b--",
               bad[] = PART("filename=\"a\0b\"", "") "--b--";
    asb_part part;
    assert_int_equal(read_to_end("multipart/form-data", good, sizeof good - 1, &part), -EINVAL);
    assert_int_equal(read_to_end(TYPE, bad, sizeof bad - 1, &part), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_keep_their_bytes_and_may_be_empty),
        cmocka_unit_test(a_file_name_loses_its_escapes_and_cannot_pose_as_a_parameter),
        cmocka_unit_test(a_form_cut_anywhere_is_refused),
        cmocka_unit_test(a_missing_boundary_or_a_nul_in_a_name_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
