/* Names, rules and special ranges. These are decisions alone: nothing is resolved or connected. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "egress/rules.h"
#include "egress/upstream.h"

static asb_endpoint endpoint(const char *text)
{
    asb_endpoint parsed = { 0 };
    if (asb_endpoint_parse(text, strlen(text), &parsed) < 0)
        fail_msg("cannot parse %s", text);
    return parsed;
}

static bool allows(const char *rule, const char *target)
{
    ASB_AUTO(asb_rules_clear) asb_rules rules = { 0 };
    asb_endpoint parsed = endpoint(target);

    assert_int_equal(asb_rules_add(&rules, rule, NULL), 0);
    return asb_rules_allow(&rules, &parsed);
}

/* Why a name that `rule` allows may not lead to `address`, or NULL. */
static const char *objection(const char *rule, const char *address)
{
    ASB_AUTO(asb_rules_clear) asb_rules rules = { 0 };
    asb_addresses addresses = { .items = { endpoint(address) }, .count = 1 };

    addresses.items[0].port = 443;
    assert_int_equal(asb_rules_add(&rules, rule, NULL), 0);
    const char *range = asb_rules_filter(&rules, &addresses);
    assert_int_equal(addresses.count, range ? 0 : 1);
    return range;
}

static void every_spelling_of_a_host_has_one_canonical_form(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "EXAMPLE.Com.", "example.com" },
        { "a_b.example", "a_b.example" },
        { "2130706433", "127.0.0.1" },
        { "0x7f.1", "127.0.0.1" },
        { "0177.0.0.01", "127.0.0.1" },
        { "0X7F000001", "127.0.0.1" },
        { "127.0.0.1.", "127.0.0.1" },
        { "[::FFFF:127.0.0.1]", "127.0.0.1" },
        { "[::ffff:7f00:1]", "127.0.0.1" },
        { "[0:0:0:0:0:0:0:1]", "::1" },
        { "::1", "::1" },
        { "0", "0.0.0.0" },
        { "1e100.net", "1e100.net" },
    };
    for (size_t i = 0; i < ASB_COUNT(cases); i++) {
        asb_endpoint parsed = endpoint(cases[i][0]);
        assert_string_equal(parsed.host.text, cases[i][1]);
    }
}

static void a_host_that_parsers_could_read_two_ways_is_invalid(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "",          ".",          "a..b",
        "a.b..",     ".a",         "a b",
        "a@b",       "a/b",        "a\\b",
        "a%2eb",     "a#b",        "m\xc3\xbcll.test",
        "1.2.3.4.5", "a.1",        "256.1.1.1",
        "1.2.3.4 x", "4294967296", "08.0.0.1",
        "[1.2.3.4]", "[::1",       "[fe80::1%eth0]",
        "a:",        "a:0",        "a:65536",
        "a:+80",     "a:80:80",    ":80",
        "a\r\nb",
    };
    asb_endpoint parsed;

    for (size_t i = 0; i < ASB_COUNT(cases); i++)
        if (asb_endpoint_parse(cases[i], strlen(cases[i]), &parsed) == 0)
            fail_msg("'%s' was read as %s", cases[i], parsed.host.text);
    assert_int_equal(asb_endpoint_parse("a.test\0.b.test", 14, &parsed), -EINVAL);
}

static void a_name_is_bounded_as_in_dns(void **state)
{
    (void)state;
    char name[300];
    asb_host host;

    memset(name, 'a', sizeof name);
    assert_int_equal(asb_host_parse(name, 63, &host), 0);
    assert_int_equal(asb_host_parse(name, 64, &host), -EINVAL);
    for (size_t i = 49; i < sizeof name; i += 50)
        name[i] = '.';
    assert_int_equal(asb_host_parse(name, 253, &host), 0);
    assert_int_equal(asb_host_parse(name, 254, &host), -EINVAL);
}

static void an_empty_list_allows_nothing(void **state)
{
    (void)state;
    asb_endpoint target = endpoint("example.com:443");
    assert_false(asb_rules_allow(&(asb_rules){ 0 }, &target));
}

static void a_rule_covers_the_web_ports_unless_it_names_one(void **state)
{
    (void)state;
    assert_true(allows("Example.COM.", "example.com:80"));
    assert_true(allows("example.com", "EXAMPLE.com.:443"));
    assert_false(allows("example.com", "example.com:22"));
    assert_true(allows("example.com:22", "example.com:22"));
    assert_false(allows("example.com:22", "example.com:443"));
    assert_true(allows("[::1]:8080", "[0::1]:8080"));
}

static void only_a_wildcard_covers_subdomains(void **state)
{
    (void)state;
    assert_false(allows("example.com", "a.example.com:443"));
    assert_true(allows("*.example.com", "a.example.com:443"));
    assert_true(allows("*.example.com", "a.b.example.com:443"));
    assert_false(allows("*.example.com", "example.com:443"));
    assert_false(allows("*.example.com", "badexample.com:443"));
    assert_false(allows("*.example.com", "a.example.com.evil.test:443"));
}

static void a_service_names_all_its_hosts(void **state)
{
    (void)state;
    assert_true(allows("@pypi", "pypi.org:443"));
    assert_true(allows("@pypi", "files.pythonhosted.org:443"));
    assert_true(allows("@npm", "registry.npmjs.org:443"));
    assert_true(allows("@github", "codeload.github.com:443"));
    assert_true(allows("@github", "raw.githubusercontent.com:443"));
    assert_false(allows("@pypi", "github.com:443"));
}

static void a_bad_rule_is_refused_with_a_remedy(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "https://example.com", "scheme" },
        { "10.0.0.0/8", "prefix length" },
        { "*", "--network full" },
        { "a*.example.com", "wildcard" },
        { "*.1.2.3.4", "domain name" },
        { "010.0.0.1", "leading zeros" },
        { "a.test,b.test", "once for each" },
        { "@pipy", "@pypi" },
        { "", "HOST:PORT" },
    };
    for (size_t i = 0; i < ASB_COUNT(cases); i++) {
        asb_rules rules = { 0 };
        asb_error err;
        assert_int_equal(asb_rules_add(&rules, cases[i][0], &err), -EINVAL);
        assert_non_null(strstr(err.hint, cases[i][1]));
        assert_int_equal(rules.count, 0);
    }
}

static void an_allowed_name_may_not_lead_to_a_special_address(void **state)
{
    (void)state;
    static const char *const special[] = {
        "0.0.0.0",
        "10.0.0.0",
        "10.255.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "127.0.0.1",
        "127.255.0.1",
        "168.63.129.16",
        "169.254.169.254",
        "172.16.0.0",
        "172.31.255.255",
        "192.0.0.192",
        "192.0.2.1",
        "192.168.1.1",
        "198.19.255.255",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "::ffff:0:a00:1",
        "64:ff9b::a00:1",
        "64:ff9b:1::1",
        "100::1",
        "2001::1",
        "2001:db8::1",
        "2002:a00:1::1",
        "fd00:ec2::254",
        "fe80::1",
        "fec0::1",
        "ff02::1",
    };
    for (size_t i = 0; i < ASB_COUNT(special); i++)
        if (!objection("example.com", special[i]))
            fail_msg("%s would be reached", special[i]);
    assert_string_equal(objection("localhost", "127.0.0.1"), "loopback");
}

static void the_neighbours_of_special_ranges_are_public(void **state)
{
    (void)state;
    static const char *const public[] = {
        "9.255.255.255", "11.0.0.0",        "100.63.255.255", "100.128.0.0",     "172.15.255.255",
        "172.32.0.0",    "169.255.0.0",     "198.20.0.0",     "223.255.255.255", "2001:200::1",
        "2a00::1",       "::ffff:11.0.0.0", "64:ff9b::b00:0",
    };
    for (size_t i = 0; i < ASB_COUNT(public); i++)
        if (objection("example.com", public[i]))
            fail_msg("%s would be refused", public[i]);
}

static void a_special_address_needs_a_rule_for_itself_and_its_port(void **state)
{
    (void)state;
    assert_null(objection("10.0.0.5", "10.0.0.5"));
    assert_null(objection("10.0.0.5:443", "::ffff:10.0.0.5"));
    assert_non_null(objection("10.0.0.5:8080", "10.0.0.5"));
    assert_non_null(objection("10.0.0.5", "10.0.0.6"));
}

static void of_a_mixed_answer_only_the_public_addresses_are_kept(void **state)
{
    (void)state;
    asb_addresses addresses = {
        { endpoint("127.0.0.1:443"), endpoint("11.0.0.1:443"), endpoint("[fe80::1]:443") }, 3
    };
    assert_null(asb_rules_filter(&(asb_rules){ 0 }, &addresses));
    assert_int_equal(addresses.count, 1);
    assert_string_equal(addresses.items[0].host.text, "11.0.0.1");
}

static bool goes_upstream(const char *no_proxy, const char *target)
{
    const asb_upstreams upstreams = { .tunnel.endpoint = endpoint("proxy.test:3128"),
                                      .no_proxy = (char *)no_proxy };
    asb_endpoint parsed = endpoint(target);
    return asb_upstream_for(&upstreams, &parsed, true) != NULL;
}

static void no_proxy_exempts_domains_networks_and_ports(void **state)
{
    (void)state;
    assert_true(goes_upstream("", "example.com:443"));
    assert_false(goes_upstream("", "127.0.0.1:443"));
    assert_false(goes_upstream("*", "example.com:443"));
    assert_false(goes_upstream("a.test, .example.com", "www.example.com:443"));
    assert_true(goes_upstream("example.com", "badexample.com:443"));
    assert_true(goes_upstream("example.com:80", "example.com:443"));
    assert_false(goes_upstream("10.0.0.0/8", "10.1.2.3:443"));
    assert_true(goes_upstream("10.0.0.0/8,,/,11.0.0.0/99", "11.1.2.3:443"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_host_has_one_canonical_form),
        cmocka_unit_test(a_host_that_parsers_could_read_two_ways_is_invalid),
        cmocka_unit_test(a_name_is_bounded_as_in_dns),
        cmocka_unit_test(an_empty_list_allows_nothing),
        cmocka_unit_test(a_rule_covers_the_web_ports_unless_it_names_one),
        cmocka_unit_test(only_a_wildcard_covers_subdomains),
        cmocka_unit_test(a_service_names_all_its_hosts),
        cmocka_unit_test(a_bad_rule_is_refused_with_a_remedy),
        cmocka_unit_test(an_allowed_name_may_not_lead_to_a_special_address),
        cmocka_unit_test(the_neighbours_of_special_ranges_are_public),
        cmocka_unit_test(a_special_address_needs_a_rule_for_itself_and_its_port),
        cmocka_unit_test(of_a_mixed_answer_only_the_public_addresses_are_kept),
        cmocka_unit_test(no_proxy_exempts_domains_networks_and_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
