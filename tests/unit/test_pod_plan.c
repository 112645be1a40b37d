/* What the kubernetes back end claims to enforce, which takes no cluster to see. */
#include <setjmp.h>
#include <stdarg.h>

#include "backend/kubernetes/manifest.h"

#include <cmocka.h>

static const char *network_mechanism(const char *profile)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    assert_int_equal(asb_policy_new(profile, &policy, NULL), 0);
    assert_int_equal(asb_policy_set(policy, "network", "none", NULL), 0);
    const asb_order order = { .spec = &(asb_spec){ .policy = policy }, .id = "1" };
    asb_link link = { 0 };
    json_auto_t *pod = asb_kube_plan_pod(&order, &link);
    asb_strv_free(&link.setup.env);
    assert_non_null(pod);
    return link.enforced.by[ASB_P_NETWORK];
}

static void the_filter_counts_only_where_the_guest_is_shielded(void **state)
{
    (void)state;
    assert_string_equal(network_mechanism("hardened"), "guest-seccomp");
    assert_null(network_mechanism("docker-baseline"));
}

static void a_control_never_joins_the_nodes_namespaces(void **state)
{
    (void)state;
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    assert_int_equal(asb_policy_new("hardened", &policy, NULL), 0);
    policy->off = ASB_PROTECTIONS_ALL;
    const asb_order order = { .spec = &(asb_spec){ .policy = policy }, .id = "1" };
    asb_link link = { 0 };
    json_auto_t *pod = asb_kube_plan_pod(&order, &link);
    asb_strv_free(&link.setup.env);
    ASB_AUTO_FREE char *text = json_dumps(pod, JSON_COMPACT);
    assert_non_null(strstr(text, "\"privileged\":true"));
    assert_null(strstr(text, "\"hostPID\":true"));
    assert_null(strstr(text, "\"hostIPC\":true"));
    assert_null(strstr(text, "\"hostNetwork\":true"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_filter_counts_only_where_the_guest_is_shielded),
        cmocka_unit_test(a_control_never_joins_the_nodes_namespaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
