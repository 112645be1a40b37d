/* The container flags of a policy whose protections are switched off, which no setting can do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "backend/docker/container.h"

static bool has_flag(asb_protections off, const char *part)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    assert_int_equal(asb_policy_new("hardened", &policy, NULL), 0);
    policy->off = off;
    ASB_AUTO_STRV asb_strv flags = { 0 };
    asb_container container = asb_container_of(policy);
    asb_container_flags(policy, &container, &flags);
    for (size_t i = 0; i < flags.count; i++)
        if (strstr(flags.items[i], part))
            return true;
    return false;
}

static void each_protection_removes_its_own_flag_and_no_other(void **state)
{
    (void)state;
    static const struct {
        asb_protection protection;
        const char *flag;
    } rows[] = {
        { ASB_P_USER, "--user=65534" },
        { ASB_P_CAPABILITIES, "--cap-drop=ALL" },
        { ASB_P_NO_NEW_PRIVS, "no-new-privileges" },
        { ASB_P_SECCOMP, "seccomp.json" },
        { ASB_P_ENVIRONMENT, "HTTPS_PROXY=" },
        { ASB_P_READONLY, "--read-only" },
        { ASB_P_NETWORK, "--network=none" },
        { ASB_P_CGROUP_NS, "--cgroupns=private" },
        { ASB_P_WORKSPACE, "size=32m" },
        { ASB_P_TMP, "noexec" },
        { ASB_P_MEMORY, "--memory" },
        { ASB_P_CPUS, "--cpus" },
        { ASB_P_PIDS, "--pids-limit" },
    };
    for (size_t off = 0; off < ASB_COUNT(rows); off++)
        for (size_t i = 0; i < ASB_COUNT(rows); i++)
            assert_int_equal(has_flag(ASB_BIT(rows[off].protection), rows[i].flag), i != off);
}

static void a_control_loses_the_engines_defaults_but_never_gets_its_host(void **state)
{
    (void)state;
    assert_true(has_flag(ASB_PROTECTIONS_ALL, "--cap-add=SYS_ADMIN"));
    assert_true(has_flag(ASB_PROTECTIONS_ALL, "seccomp=unconfined"));
    assert_true(has_flag(ASB_PROTECTIONS_ALL, "--network=bridge"));
    assert_true(has_flag(ASB_PROTECTIONS_ALL, "--ipc=private"));
    assert_false(has_flag(ASB_PROTECTIONS_ALL, "--privileged"));
    assert_false(has_flag(ASB_PROTECTIONS_ALL, "--pid="));
}

static void podman_takes_no_namespace_from_its_own_settings(void **state)
{
    (void)state;
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    assert_int_equal(asb_policy_new("docker-baseline", &policy, NULL), 0);
    asb_container container = asb_container_of(policy);
    container.podman = true;
    ASB_AUTO_STRV asb_strv flags = { 0 };
    asb_container_flags(policy, &container, &flags);
    int found = 0;
    for (size_t i = 0; i < flags.count; i++)
        found += asb_streq(flags.items[i], "--pid=private") ||
                 asb_streq(flags.items[i], "--uts=private") ||
                 asb_streq(flags.items[i], "--ipc=private");
    assert_int_equal(found, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_protection_removes_its_own_flag_and_no_other),
        cmocka_unit_test(a_control_loses_the_engines_defaults_but_never_gets_its_host),
        cmocka_unit_test(podman_takes_no_namespace_from_its_own_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
