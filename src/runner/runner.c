/* The runner: it starts each job warm where the job could not tell the difference, else cold. */
#include "agent_sandbox/runner.h"

#include <stdatomic.h>

#include "base/affinity.h"
#include "provision/provision.h"
#include "runner/eligible.h"
#include "runner/grading/grading.h"
#include "runner/seats.h"

struct asb_runner {
    asb_policy *policy;
    asb_template *template; /* NULL when jobs start cold */
    char *fixed_settings;   /* what a job's own policy must share with the template's */
    asb_error why_cold;
    atomic_bool template_lost;
    asb_seats seats;
    asb_bytecode bytecode;
};

/* One call of asb_runner_run(). */
typedef struct {
    asb_runner *runner;
    bool policy_suits;
    uint32_t first_cpu;
} call;

/* The settings that the interpreter may have looked at while it started. NULL without memory. */
static char *fixed_settings_of(const asb_policy *policy)
{
    asb_policy fixed = *policy;
    fixed.timeout_ms = fixed.grace_ms = fixed.cpu_time_ms = fixed.lifetime_ms = 0;
    fixed.memory_bytes = fixed.fsize_bytes = fixed.workspace_bytes = fixed.tmp_bytes = 0;
    fixed.output_bytes = fixed.pids = fixed.nofile = fixed.millicpus = 0;
    fixed.session = fixed.audit_log = NULL;
    return asb_policy_to_json(&fixed);
}

static bool policy_suits(const asb_runner *runner, const asb_policy *policy)
{
    ASB_AUTO_FREE char *fixed = fixed_settings_of(policy);
    return fixed && asb_streq(fixed, runner->fixed_settings) && policy->off == 0 &&
           policy->level == runner->policy->level;
}

static bool template_works(asb_runner *runner)
{
    if (asb_template_alive(runner->template))
        return true;
    if (!atomic_exchange(&runner->template_lost, true))
        asb_policy_notify(runner->policy, "the Python template has ended, so jobs now start cold");
    return false;
}

static int run_one(void *userdata, const asb_policy *policy, const asb_job *job, asb_result **ret,
                   asb_error *err)
{
    const call *c = userdata;
    asb_runner *runner = c->runner;
    const asb_run_options cold = { .first_cpu = c->first_cpu };
    /* Libraries size their thread pools as they are imported. */
    if (!c->policy_suits ||
        asb_policy_whole_cpus(policy) != asb_policy_whole_cpus(runner->policy) ||
        !asb_job_may_start_warm(runner->template, policy, job) || !template_works(runner))
        return asb_run_with(policy, job, &cold, ret, err);

    asb_run_options warm = { asb_template_backend(runner->template), runner->template,
                             ASB_EXEC_WARM, c->first_cpu };
    int r = asb_run_with(policy, job, &warm, ret, err);
    if (r == 0)
        (*ret)->warm = true;
    /* A failure means that the program never started, so it cannot run twice. */
    if (r < 0 && r != -ECANCELED && !template_works(runner))
        return asb_run_with(policy, job, &cold, ret, err);
    return r;
}

int asb_runner_run(asb_runner *runner, const asb_policy *policy, const asb_job *job,
                   asb_result **ret, asb_error *err)
{
    call c = { runner, runner->template && (!policy || policy_suits(runner, policy)) };
    policy = policy ? policy : runner->policy;
    const asb_grader grader = { run_one, &c, policy, c.policy_suits ? &runner->bytecode : NULL };
    ASB_AUTO_POLICY asb_policy *narrow = NULL;
    if (job->limits.count > 0 || job->timeout_ms != 0) {
        int r = asb_job_narrow_policy(job, policy, &narrow, err);
        if (r < 0)
            return r;
        policy = narrow;
    }
    uint32_t seat = asb_seats_take(&runner->seats, &c.first_cpu);
    int r = asb_job_is_graded(job) ? asb_grade(&grader, policy, job, ret, err)
                                   : run_one(&c, policy, job, ret, err);
    asb_seats_leave(&runner->seats, seat);
    return r;
}

static int start_template(asb_runner *runner, const char *preload, asb_error *err)
{
    ASB_AUTO_SPEC const asb_spec *spec = NULL;
    int r = asb_provision(runner->policy, NULL, -1, &spec, err);
    if (r < 0)
        return r;
    if (!(runner->fixed_settings = fixed_settings_of(runner->policy)))
        return asb_no_memory(err);

    r = asb_template_start(spec, preload, &runner->template, &runner->why_cold);
    if (r < 0 && runner->why_cold.kind == ASB_ERROR_USAGE)
        return asb_error_copy(err, &runner->why_cold);
    return 0;
}

ASB_DEFINE_AUTO(asb_runner, asb_runner_free)

int asb_runner_new(const asb_policy *policy, const char *preload, unsigned flags, asb_runner **ret,
                   asb_error *err)
{
    if (flags & ~(unsigned)ASB_RUNNER_COLD)
        return asb_usage(err, NULL, "unknown runner flags %#x", flags);
    ASB_AUTO(asb_runner_freep) asb_runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return asb_no_memory(err);
    asb_bytecode_init(&runner->bytecode);
    int r = asb_policy_check(policy, err);
    if (r < 0 || (r = asb_policy_copy(policy, &runner->policy, err)) < 0)
        return r;
    asb_seats_init(&runner->seats, asb_allowed_cpus(), asb_policy_whole_cpus(policy));
    preload = preload ? preload : "";
    if (flags & ASB_RUNNER_COLD)
        (void)asb_fail(&runner->why_cold, -ENOTSUP, NULL, "cold starts were asked for");
    else if (asb_policy_may_start_warm(policy, *preload, &runner->why_cold) == 0 &&
             (r = start_template(runner, preload, err)) < 0)
        return r;
    *ret = ASB_TAKE(runner, NULL);
    return 0;
}

void asb_runner_free(asb_runner *runner)
{
    if (!runner)
        return;
    asb_template_free(runner->template);
    asb_policy_free(runner->policy);
    free(runner->fixed_settings);
    asb_bytecode_free(&runner->bytecode);
    free(runner);
}

bool asb_runner_is_warm(const asb_runner *runner, const char **ret_reason)
{
    bool warm = runner->template && asb_template_alive(runner->template);
    if (!warm && ret_reason)
        *ret_reason = runner->template ? "the Python template has ended" : runner->why_cold.message;
    return warm;
}

bool asb_result_is_warm(const asb_result *result)
{
    return result->warm;
}
