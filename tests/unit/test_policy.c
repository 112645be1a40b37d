/* Settings, profiles and the profile parser. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../fuzz/profile_properties.h"
#include "base/buf.h"
#include "core/policy/settings.h"

static asb_policy *parsed(const char *text)
{
    asb_policy *policy = NULL;
    asb_error err;
    if (asb_profile_parse("p.ini", text, strlen(text), &policy, &err) < 0)
        fail_msg("%s", err.message);
    return policy;
}

static void assert_refused(const char *text, const char *words)
{
    asb_policy *policy = NULL;
    asb_error err;
    assert_int_equal(asb_profile_parse("p.ini", text, strlen(text), &policy, &err), -EINVAL);
    if (!strstr(err.message, words))
        fail_msg("'%s' is not in: %s", words, err.message);
}

static void quantities_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        asb_unit unit;
        const char *text;
        uint64_t value;
    } cases[] = {
        { ASB_UNIT_BYTES, "128m", 128 * ASB_MIB },
        { ASB_UNIT_BYTES, "128M", 128 * ASB_MIB },
        { ASB_UNIT_BYTES, "128MiB", 128 * ASB_MIB },
        { ASB_UNIT_BYTES, "128 MB", 128 * ASB_MIB },
        { ASB_UNIT_BYTES, "128Mi", 128 * ASB_MIB },
        { ASB_UNIT_BYTES, "1.5g", 1536 * ASB_MIB },
        { ASB_UNIT_BYTES, "010", 10 },
        { ASB_UNIT_MS, "0.30000000000000004", 300 },
        { ASB_UNIT_MS, ".5", 500 },
        { ASB_UNIT_MS, "0.00001", 1 },
        { ASB_UNIT_MS, "250ms", 250 },
        { ASB_UNIT_MS, "2m", 120000 },
        { ASB_UNIT_MILLICPUS, "0.5", 500 },
        { ASB_UNIT_COUNT, "64.0", 64 },
    };
    for (size_t i = 0; i < ASB_COUNT(cases); i++) {
        uint64_t value = 0;
        asb_range range = { cases[i].unit };
        assert_int_equal(asb_parse_quantity("x", cases[i].text, range, &value, NULL), 0);
        assert_int_equal(value, cases[i].value);
    }
}

static void doubtful_quantities_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        ".",
        "m",
        "-1",
        "1e3",
        "0x10",
        "1,5g",
        "1.5",
        "1mm",
        "1p",
        "nan",
        "16777216t",
        "18446744073709551617",
    };
    const asb_range any_size = { ASB_UNIT_BYTES };
    uint64_t value;
    for (size_t i = 0; i < ASB_COUNT(texts); i++)
        if (asb_parse_quantity("x", texts[i], any_size, &value, NULL) == 0)
            fail_msg("took '%s'", texts[i]);
}

static void a_profile_without_extends_is_hardened(void **state)
{
    (void)state;
    ASB_AUTO_POLICY asb_policy *empty = parsed("");
    ASB_AUTO_POLICY asb_policy *hardened = NULL;
    assert_int_equal(asb_policy_new(NULL, &hardened, NULL), 0);
    assert_int_equal(asb_policy_protections(empty), asb_policy_protections(hardened));
    assert_int_equal(empty->memory_bytes, 128 * ASB_MIB);
}

static void every_spelling_of_a_file_reads_the_same(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "extends = agent\noutput-limit = 2m\n",
        "output-limit=2m\nextends=agent",
        "\357\273\277extends = agent\r\noutput-limit = 2m\r\n",
        "extends = agent\routput-limit = 2m\r",
        "[mine]\n  extends: agent\n\tOutput_Limit\t= 2m\n",
        "# a note\n; another\nextends = agent # why\n--output-limit = \"2m\" ; more\n",
        "extends\302\240=\302\240agent\noutput-limit = 2m\302\240\n",
    };
    for (size_t i = 0; i < ASB_COUNT(texts); i++) {
        ASB_AUTO_POLICY asb_policy *policy = parsed(texts[i]);
        assert_int_equal(policy->uid, 10001);
        assert_int_equal(policy->output_bytes, 2 * ASB_MIB);
    }
}

static void long_lines_are_read_whole(void **state)
{
    (void)state;
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_printf(&text, "#%0300d pids = 1\nenv = A=%05000d\n", 0, 7);
    ASB_AUTO_POLICY asb_policy *policy = parsed(text.data);
    assert_int_equal(strlen(asb_strv_get_env(&policy->env, "A")), 5000);
    assert_int_equal(policy->pids, 64);
}

static void mistakes_name_their_line(void **state)
{
    (void)state;
    assert_refused("\r\n\r\ntimout = 3",
                   "p.ini:3: unknown key 'timout' on line 3; the nearest is 'timeout'");
    assert_refused("pids = 8\nmemory 1g", "p.ini:2: this line is not");
    assert_refused("pids = 8\npids = 9", "p.ini:2: pids has another value on line 1");
    assert_refused("[a]\npids = 8\n[b]\ncpus = 2", "p.ini:4: [b] is a second section");
    assert_refused("memory = # later", "p.ini:1: memory needs a value");
    assert_refused("extends = agent\nlevel = none", "p.ini:2:");
    assert_refused("image = --privileged", "must start with a letter or digit");
    assert_refused("mount = /usr:/a/../etc", "'..'");
}

static void lists_split_only_between_entries(void **state)
{
    (void)state;
    ASB_AUTO_POLICY asb_policy *policy = parsed("with = a[x,y]>=1,<2 , b,\nwith = c");
    assert_int_equal(policy->packages.count, 3);
    assert_string_equal(policy->packages.items[0], "a[x,y]>=1,<2");
    assert_string_equal(policy->packages.items[1], "b");
}

static void a_later_mount_at_the_same_place_wins(void **state)
{
    (void)state;
    ASB_AUTO_POLICY asb_policy *policy = parsed("mount = /usr:/a/b:rw\nmount = /etc://a/./b/");
    assert_int_equal(policy->mount_count, 1);
    assert_string_equal(policy->mounts[0].source, "/etc");
    assert_string_equal(policy->mounts[0].target, "/a/b");
    assert_false(policy->mounts[0].writable);
}

static void json_leaves_out_a_headers_value(void **state)
{
    (void)state;
    ASB_AUTO_POLICY asb_policy *policy = parsed("gateway-header = api=Authorization: hunter2");
    ASB_AUTO_FREE char *json = asb_policy_to_json(policy);
    assert_non_null(strstr(json, "api=Authorization"));
    assert_null(strstr(json, "hunter2"));
}

static void add_random_line(asb_buf *text, unsigned short seed[3])
{
    static const char *const values[] = {
        "1", "64", "2m", "none", "agent", "true", "A=b", "/usr:/x:rw", "1:2", "\"q\"", "a,b", "",
    };
    static const char *const ends[] = { "\n", "\r\n", " # c\n", "\n\n", "\n[s]\n" };
    size_t count = 0;
    while (asb_settings[count].name)
        count++;
    const char *key = asb_settings[(size_t)nrand48(seed) % count].name;
    const char *value = values[(size_t)nrand48(seed) % ASB_COUNT(values)];
    asb_buf_printf(text, "%s = %s%s", key, value, ends[(size_t)nrand48(seed) % ASB_COUNT(ends)]);
}

static void random_profiles_load_or_fail_cleanly(void **state)
{
    (void)state;
    unsigned short seed[3] = { 1, 2, 3 };
    unsigned accepted_count = 0;
    for (unsigned round = 0; round < 5000; round++) {
        ASB_AUTO_BUF asb_buf text = { 0 };
        for (unsigned line = 0; line <= round % 3; line++)
            add_random_line(&text, seed);
        if (round % 2)
            text.data[(size_t)nrand48(seed) % text.size] = (char)nrand48(seed);
        bool accepted;
        const char *broken = broken_profile_property(text.data, text.size, &accepted);
        if (broken)
            fail_msg("round %u: %s", round, broken);
        accepted_count += accepted;
    }
    assert_in_range(accepted_count, 500, 4500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_read_as_people_write_them),
        cmocka_unit_test(doubtful_quantities_are_refused),
        cmocka_unit_test(a_profile_without_extends_is_hardened),
        cmocka_unit_test(every_spelling_of_a_file_reads_the_same),
        cmocka_unit_test(long_lines_are_read_whole),
        cmocka_unit_test(mistakes_name_their_line),
        cmocka_unit_test(lists_split_only_between_entries),
        cmocka_unit_test(a_later_mount_at_the_same_place_wins),
        cmocka_unit_test(json_leaves_out_a_headers_value),
        cmocka_unit_test(random_profiles_load_or_fail_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
