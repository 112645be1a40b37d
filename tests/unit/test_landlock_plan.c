/* What the landlock back end makes of kernels other than the one that runs the tests. */
#include <setjmp.h>
#include <stdarg.h>

#include "backend/landlock/rules.h"
#include "core/filter/filter.h"
#include "core/wire/landlock.h"

#include <cmocka.h>

typedef struct {
    asb_landlock_header header;
    asb_enforced enforced;
    bool filters_unix, filters_inet;
} outcome;

static outcome plan(int abi, asb_protections off)
{
    asb_policy policy = {
        .level = ASB_LEVEL_HARDENED, .network = "none", .tmp_bytes = 1, .off = off
    };
    asb_link link = { 0 };
    asb_landlock_plan(&policy, &link,
                      &(asb_landlock_host){ .abi = abi, .readable = &(asb_strv){ 0 } });
    ASB_AUTO_BUF asb_buf rules = link.setup.landlock;
    asb_reader in = { (const uint8_t *)rules.data, rules.size };
    const outcome planned = { asb_landlock_header_read(&in), link.enforced,
                              link.filter_parts & ASB_BIT(ASB_FILTER_NO_UNIX),
                              link.filter_parts & ASB_BIT(ASB_FILTER_NO_INET) };
    assert_false(in.failed);
    return planned;
}

static void a_kernel_is_asked_for_exactly_the_rights_that_it_knows(void **state)
{
    (void)state;
    static const uint32_t files[] = { 0,      0x1fff, 0x3fff, 0x7fff,  0x7fff, 0xffff,
                                      0xffff, 0xffff, 0xffff, 0x1ffff, 0x1ffff };
    for (int abi = 1; abi < (int)ASB_COUNT(files); abi++) {
        const asb_landlock_header header = plan(abi, 0).header;
        assert_int_equal(header.files, files[abi]);
        assert_int_equal(header.ports, abi >= 4 ? 3 : 0);
        assert_int_equal(header.scopes, abi >= 6 ? 3 : 0);
    }
}

static void the_filter_refuses_the_sockets_that_landlock_cannot(void **state)
{
    (void)state;
    for (int abi = 1; abi <= 10; abi++) {
        assert_true(plan(abi, 0).filters_inet);
        assert_int_equal(plan(abi, 0).filters_unix, abi < 9);
    }
}

static void what_an_old_kernel_cannot_enforce_is_not_claimed(void **state)
{
    (void)state;
    assert_null(plan(2, 0).enforced.by[ASB_P_READONLY]);
    assert_non_null(plan(3, 0).enforced.by[ASB_P_READONLY]);
    assert_null(plan(5, 0).enforced.by[ASB_P_SUPERVISOR]);
    assert_non_null(plan(6, 0).enforced.by[ASB_P_SUPERVISOR]);
}

static void with_every_protection_off_nothing_is_denied(void **state)
{
    (void)state;
    const outcome control = plan(5, ASB_PROTECTIONS_ALL);
    assert_int_equal(control.header.files | control.header.ports | control.header.scopes, 0);
    assert_false(control.filters_inet || control.filters_unix);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_is_asked_for_exactly_the_rights_that_it_knows),
        cmocka_unit_test(the_filter_refuses_the_sockets_that_landlock_cannot),
        cmocka_unit_test(what_an_old_kernel_cannot_enforce_is_not_claimed),
        cmocka_unit_test(with_every_protection_off_nothing_is_denied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
