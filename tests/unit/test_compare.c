/* Comparing a program's output with the expected answer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "runner/grading/compare.h"

#define TEXT(literal) (&(asb_buf){ .data = (char *)(literal), .size = sizeof(literal) - 1 })

/* Each comparison accepts all that the one before it does; ASB_COMPARE_TOKENS + 1 is none. */
static void assert_first_match(const asb_buf *a, const asb_buf *b, unsigned strictest)
{
    for (asb_compare how = ASB_COMPARE_EXACT; how <= ASB_COMPARE_TOKENS; how++) {
        assert_int_equal(asb_output_matches(how, 0, a, b), how >= strictest);
        assert_int_equal(asb_output_matches(how, 0, b, a), how >= strictest);
    }
}

static void equal_bytes_always_match(void **state)
{
    (void)state;
    assert_first_match(TEXT("a\0b\n"), TEXT("a\0b\n"), ASB_COMPARE_EXACT);
    assert_first_match(&(asb_buf){ 0 }, TEXT(""), ASB_COMPARE_EXACT);
}

static void trim_ignores_space_around_the_output_and_after_each_line(void **state)
{
    (void)state;
    assert_first_match(TEXT("a\nb"), TEXT("\n a \t\r\nb\n\n \n"), ASB_COMPARE_TRIM);
    assert_first_match(&(asb_buf){ 0 }, TEXT(" \n"), ASB_COMPARE_TRIM);
}

static void only_tokens_ignores_indents_and_line_breaks(void **state)
{
    (void)state;
    assert_first_match(TEXT("a\nb"), TEXT("a\n b"), ASB_COMPARE_TOKENS);
    assert_first_match(TEXT("a\nb"), TEXT("a\n\nb"), ASB_COMPARE_TOKENS);
    assert_first_match(TEXT("a\nb"), TEXT("a b"), ASB_COMPARE_TOKENS);
}

static void other_words_never_match(void **state)
{
    (void)state;
    assert_first_match(TEXT("a b"), TEXT("ab"), ASB_COMPARE_TOKENS + 1);
    assert_first_match(TEXT("a"), TEXT("a\n\nb"), ASB_COMPARE_TOKENS + 1);
    assert_first_match(TEXT("a\0b"), TEXT("a\0c"), ASB_COMPARE_TOKENS + 1);
    assert_first_match(TEXT("1"), TEXT("1.0"), ASB_COMPARE_TOKENS + 1);
    assert_first_match(TEXT(""), TEXT("a"), ASB_COMPARE_TOKENS + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_bytes_always_match),
        cmocka_unit_test(trim_ignores_space_around_the_output_and_after_each_line),
        cmocka_unit_test(only_tokens_ignores_indents_and_line_breaks),
        cmocka_unit_test(other_words_never_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
