/* From a policy to a spec, to a sandbox, to a job: what each step keeps apart. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/eventfd.h>

#include "provision/run.h"

static const asb_open_options kept = { .cancel_fd = -1 };

/* The policy is gone by the time this returns. */
static const asb_spec *new_spec(void)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    const asb_spec *spec = NULL;
    assert_int_equal(asb_policy_new("agent", &policy, NULL), 0);
    assert_int_equal(asb_provision(policy, NULL, -1, &spec, NULL), 0);
    assert_non_null(asb_strv_get_env(&spec->policy->env, "PIP_NO_CACHE_DIR"));
    assert_null(asb_strv_get_env(&policy->env, "PIP_NO_CACHE_DIR"));
    return spec;
}

static int exit_code_of(asb_sandbox *sandbox, const char *script)
{
    asb_job job = ASB_JOB_EMPTY;
    job.argv = (asb_strv){ (char *[]){ "sh", "-c", (char *)script, NULL }, 3, false };
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = asb_sandbox_exec(sandbox, &job, &result, NULL);
    return r < 0 ? r : result->exit_code;
}

static void sandboxes_share_a_spec_and_outlive_its_maker(void **state)
{
    (void)state;
    const asb_spec *spec = new_spec();
    ASB_AUTO_SANDBOX asb_sandbox *first = NULL;
    ASB_AUTO_SANDBOX asb_sandbox *second = NULL;
    assert_int_equal(asb_sandbox_open_spec(spec, &kept, &first, NULL), 0);
    assert_int_equal(asb_sandbox_open_spec(spec, &kept, &second, NULL), 0);
    asb_spec_release(spec);

    assert_ptr_equal(asb_sandbox_spec(first), asb_sandbox_spec(second));
    assert_int_equal(exit_code_of(first, "touch mine && test -e mine"), 0);
    assert_int_equal(exit_code_of(second, "test -e mine"), 1);
}

static void only_the_job_that_is_bound_can_cancel_the_sandbox(void **state)
{
    (void)state;
    ASB_AUTO_SPEC const asb_spec *spec = new_spec();
    ASB_AUTO_CLOSE int earlier_fd = eventfd(0, EFD_CLOEXEC);
    ASB_AUTO_CLOSE int later_fd = eventfd(0, EFD_CLOEXEC);
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    assert_int_equal(asb_sandbox_open_spec(spec, &kept, &sandbox, NULL), 0);

    asb_job job = ASB_JOB_EMPTY;
    job.cancel_fd = earlier_fd;
    assert_int_equal(asb_sandbox_bind(sandbox, &job, NULL), 0);
    assert_int_equal(exit_code_of(sandbox, "exit 2"), 2);
    job.cancel_fd = later_fd;
    assert_int_equal(asb_sandbox_bind(sandbox, &job, NULL), 0);
    eventfd_write(earlier_fd, 1);
    assert_int_equal(exit_code_of(sandbox, "exit 3"), 3);
    eventfd_write(later_fd, 1);
    assert_int_equal(exit_code_of(sandbox, "sleep 20"), -ECANCELED);
}

typedef struct {
    int steps, with_executable;
} tally;

static int count_step(void *userdata, const asb_policy *policy, const asb_job *job,
                      asb_result **ret, asb_error *err)
{
    tally *seen = userdata;
    seen->steps++;
    seen->with_executable += asb_job_executable(job) != NULL;
    return asb_run_fresh(policy, job, NULL, ret, err);
}

static void the_compiler_and_the_program_both_get_the_run_options(void **state)
{
    (void)state;
    static const char code[] = "int main(void) { return 7; }";
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_JOB asb_job *job = NULL;
    ASB_AUTO_RESULT asb_result *result = NULL;
    assert_int_equal(asb_policy_new("agent", &policy, NULL), 0);
    assert_int_equal(asb_job_new(&job, NULL), 0);
    assert_int_equal(asb_job_set_code(job, "c", code, strlen(code), NULL), 0);

    tally seen = { 0 };
    const asb_run_options options = { .step = count_step, .userdata = &seen };
    assert_int_equal(asb_run_with(policy, job, &options, &result, NULL), 0);
    assert_int_equal(result->exit_code, 7);
    assert_int_equal(seen.steps, 2);
    assert_int_equal(seen.with_executable, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sandboxes_share_a_spec_and_outlive_its_maker),
        cmocka_unit_test(only_the_job_that_is_bound_can_cancel_the_sandbox),
        cmocka_unit_test(the_compiler_and_the_program_both_get_the_run_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
