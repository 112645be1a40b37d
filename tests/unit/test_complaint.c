/* What is kept of an engine's standard error. */
#include <setjmp.h>
#include <stdarg.h>

#include "backend/kubernetes/kubectl.h"
#include "base/text.h"

#include <cmocka.h>

static void the_lines_are_joined_without_the_chatter(void **state)
{
    (void)state;
    static const struct {
        const char *errors, *kept;
    } cases[] = {
        { "", "" },
        { "WARNING: No swap limit support\n\n", "" },
        { "docker: Error response from daemon: no such runtime\n\n"
          "Run 'docker run --help' for more information\n",
          "no such runtime" },
        { "time=\"now\" level=warning msg=\"slow\"\nError: 2 errors occurred:\n\t* one\n\t* two\n",
          "2 errors occurred: * one; * two" },
        { "E0102 03:04:05.678901   12 memcache.go:265] \"Unhandled Error\"\r\nrefused\r\n",
          "refused" },
        { "panic: no room\n\ngoroutine 1 [running]:\nmain.main()\n", "panic: no room" },
        { "qemu-system-x86_64: warning: old\nqemu-system-x86_64: bad machine\nUse -machine help\n",
          "qemu-system-x86_64: bad machine; Use -machine help" },
    };
    for (size_t i = 0; i < ASB_COUNT(cases); i++)
        assert_string_equal(asb_complaint_in(cases[i].errors).text, cases[i].kept);
}

static void a_long_complaint_keeps_both_ends_and_whole_characters(void **state)
{
    (void)state;
    for (int shift = 0; shift < 3; shift++) {
        ASB_AUTO_BUF asb_buf errors = { 0 };
        asb_buf_printf(&errors, "first%*s.", shift, "");
        for (int i = 0; i < 1000; i++)
            asb_buf_add_str(&errors, "\xe2\x82\xac");
        asb_buf_printf(&errors, "\n.%*slast\n", shift, "");
        const asb_complaint complaint = asb_complaint_in(errors.data);
        const size_t length = strlen(complaint.text);
        assert_memory_equal(complaint.text, "first", 5);
        assert_string_equal(complaint.text + length - 4, "last");
        assert_true(asb_utf8_valid(complaint.text, length));
    }
}

static void an_admission_controller_is_quoted_whole(void **state)
{
    (void)state;
    const asb_complaint complaint = asb_complaint_in(
        "Warning: would violate PodSecurity \"restricted:latest\"\n"
        "Error from server: error when creating \"STDIN\": admission webhook \"rules.test\" denied "
        "the request: \n\nneeds-team:\n  label team is required\nneeds-runtime:\n  "
        "a RuntimeClass is required\n");
    asb_error err;
    assert_int_equal(asb_kubectl_failure("create the Pod", complaint, &err), -EPERM);
    assert_string_equal(err.message,
                        "cannot create the Pod: admission webhook \"rules.test\" denied the "
                        "request: needs-team: label team is required; needs-runtime: a "
                        "RuntimeClass is required");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lines_are_joined_without_the_chatter),
        cmocka_unit_test(a_long_complaint_keeps_both_ends_and_whole_characters),
        cmocka_unit_test(an_admission_controller_is_quoted_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
