/* What a Pod's status means, for the endings that a one-node test cluster cannot stage. */
#include <setjmp.h>
#include <stdarg.h>

#include "backend/kubernetes/status.h"

#include <cmocka.h>

/* `status` is JSON with ` for ". */
static asb_pod_state judge(const char *status, asb_error *why)
{
    ASB_AUTO_FREE char *text = strdup(status);
    for (char *quote; (quote = strchr(text, '`'));)
        *quote = '"';
    json_auto_t *pod = json_pack("{so}", "status", json_loads(text, 0, NULL));
    assert_non_null(pod);
    return asb_pod_read_status(pod, why);
}

#define KILLED(reason, message)                                                                    \
    "`containerStatuses`: [{`state`: {`terminated`: {`exitCode`: 137, `reason`: `" reason          \
    "`, `message`: `" message "`}}}]"

static void only_the_kernels_record_means_out_of_memory(void **state)
{
    (void)state;
    asb_error why;
    assert_int_equal(judge("{" KILLED("OOMKilled", "") "}", &why), ASB_POD_OUT_OF_MEMORY);
    assert_int_equal(judge("{" KILLED("Error", "OOMKilled") "}", &why), ASB_POD_ENDED);
    assert_string_equal(why.message, "the Pod ended: Error, status 137");
}

static void a_node_under_pressure_is_not_the_programs_fault(void **state)
{
    (void)state;
    asb_error why;
    assert_int_equal(
        judge("{`phase`: `Failed`, `reason`: `Evicted`, `message`: `low on memory`," KILLED(
                  "OOMKilled", "") "}",
              &why),
        ASB_POD_ENDED);
    assert_string_equal(why.message, "the Pod was evicted: Evicted: low on memory");
}

static void the_pods_own_deadline_is_named(void **state)
{
    (void)state;
    asb_error why;
    assert_int_equal(
        judge("{`phase`: `Failed`, `reason`: `DeadlineExceeded`," KILLED("Error", "") "}", &why),
        ASB_POD_ENDED);
    assert_string_equal(why.message, "the node ended the Pod: DeadlineExceeded");
}

static void a_new_pod_is_waited_for(void **state)
{
    (void)state;
    asb_error why;
    assert_int_equal(judge("{`phase`: `Pending`}", &why), ASB_POD_UNPLACED);
    assert_int_equal(judge("{`conditions`: [{`type`: `PodScheduled`, `status`: `True`}]}", &why),
                     ASB_POD_STARTING);
    assert_int_equal(asb_pod_read_status(NULL, &why), ASB_POD_ENDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_kernels_record_means_out_of_memory),
        cmocka_unit_test(a_node_under_pressure_is_not_the_programs_fault),
        cmocka_unit_test(the_pods_own_deadline_is_named),
        cmocka_unit_test(a_new_pod_is_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
