/* The host's handling of what an interpreter sends, which a cell can forge. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "sandbox/cells/cell.h"

#define MARKER "\xffsixteen-bytes.."

static void record(void *userdata, int tag, const char *body, size_t size)
{
    if (tag != ASB_PLAIN_OUTPUT)
        asb_buf_printf(userdata, "<%c:%.*s>", tag, (int)size, body);
    else
        asb_buf_add(userdata, body, size);
}

static void packets_are_found_however_the_stream_is_cut(void **state)
{
    (void)state;
    const char stream[] = "a\xff" MARKER "O\0\2hib\xffsixteen" MARKER "Z\0\0c";
    for (size_t step = 1; step < sizeof stream; step++) {
        asb_splitter splitter = { 0 };
        memcpy(splitter.marker, MARKER, sizeof splitter.marker);
        ASB_AUTO_BUF asb_buf seen = { 0 };
        for (size_t at = 0; at < sizeof stream - 1; at += step)
            asb_splitter_feed(&splitter, stream + at, ASB_MIN(step, sizeof stream - 1 - at), record,
                              &seen);
        assert_string_equal(seen.data, "a\xff<O:hi>b\xffsixteen<Z:>c");
        assert_int_equal(splitter.held.size, 0);
        asb_buf_free(&splitter.held);
    }
}

/* The outcome of a cell that sends `body` as one field `parts` times in each of its outputs. */
static json_t *outcome_of(int field, const char *body, size_t size, int parts, int outputs)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    assert_int_equal(asb_policy_new("agent", &policy, NULL), 0);
    asb_job job = ASB_JOB_EMPTY;
    ASB_AUTO(asb_cell_free) asb_cell cell;
    asb_cell_init(&cell, policy, &job);
    for (int i = 0; i < outputs; i++) {
        for (int j = 0; j < parts; j++)
            asb_cell_add(&cell, ASB_STDOUT, field, body, size);
        asb_cell_add(&cell, ASB_STDOUT, ASB_EVENT_OUTPUT, "", 0);
    }
    ASB_AUTO_RESULT asb_result *result = asb_cell_finish(&cell);
    ASB_AUTO_FREE char *text = asb_cell_to_json(&cell, result);
    return json_loads(text, JSON_ALLOW_NUL, NULL);
}

static json_t *first_output(const json_t *outcome, const char *format)
{
    return json_object_get(json_array_get(json_object_get(outcome, "outputs"), 0), format);
}

static void an_image_must_start_as_one(void **state)
{
    (void)state;
    json_auto_t *real = outcome_of(ASB_FIELD_PNG, "\x89PNG\r\n\x1a\n", 8, 1, 1);
    json_auto_t *fake = outcome_of(ASB_FIELD_PNG, "<script>", 8, 1, 1);
    assert_string_equal(json_string_value(first_output(real, "png")), "iVBORw0KGgo=");
    assert_null(first_output(fake, "png"));
}

static void broken_text_is_repaired(void **state)
{
    (void)state;
    json_auto_t *outcome = outcome_of(ASB_FIELD_TEXT, "a\xff", 2, 1, 1);
    assert_string_equal(json_string_value(first_output(outcome, "text")), "a\xef\xbf\xbd");
}

static void an_oversized_format_is_left_out_and_reported(void **state)
{
    (void)state;
    static const char part[32768];
    json_auto_t *fits = outcome_of(ASB_FIELD_HTML, part, sizeof part, 2, 1);
    json_auto_t *over = outcome_of(ASB_FIELD_HTML, part, sizeof part, 257, 1);
    assert_non_null(first_output(fits, "html"));
    assert_true(json_is_false(json_object_get(fits, "output_truncated")));
    assert_null(first_output(over, "html"));
    assert_true(json_is_true(json_object_get(over, "output_truncated")));
}

static void endless_empty_outputs_are_bounded(void **state)
{
    (void)state;
    json_auto_t *outcome = outcome_of(ASB_FIELD_TEXT, "", 0, 0, 20000);
    assert_int_equal(json_array_size(json_object_get(outcome, "outputs")), 8192);
    assert_true(json_is_true(json_object_get(outcome, "output_truncated")));
}

static void an_unknown_tag_is_ignored(void **state)
{
    (void)state;
    json_auto_t *outcome = outcome_of(200, "x", 1, 1, 1);
    assert_string_equal(json_string_value(first_output(outcome, "text")), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packets_are_found_however_the_stream_is_cut),
        cmocka_unit_test(an_image_must_start_as_one),
        cmocka_unit_test(broken_text_is_repaired),
        cmocka_unit_test(an_oversized_format_is_left_out_and_reported),
        cmocka_unit_test(endless_empty_outputs_are_bounded),
        cmocka_unit_test(an_unknown_tag_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
