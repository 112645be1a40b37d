/* Running a job: its compiler, then its code, in a sandbox of its own or in one that is open. */
#include "provision/run.h"

#include "sandbox/handle.h"

static int check_job(const asb_job *job, asb_error *err)
{
    if (!job->language && job->argv.count == 0)
        return asb_usage(err, "give it code or a command", "the job has nothing to run");
    return 0;
}

/* Gives the job as it is to be run, unless build->failure is set. It borrows from both. */
static int make_ready(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                      asb_build *build, asb_job *ret, asb_error *err)
{
    *ret = *job;
    if (job->executable)
        return 0;
    ret->executable = &build->executable;
    return asb_compile(policy, job, options, build, err);
}

int asb_run_with(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                 asb_result **ret, asb_error *err)
{
    const uint64_t started_ns = asb_now_ns();
    ASB_AUTO_BUILD asb_build build = { 0 };
    asb_job ready;
    int r = check_job(job, err);
    if (r == 0)
        r = make_ready(policy, job, options, &build, &ready, err);
    if (r < 0)
        return r;

    asb_result *result = ASB_TAKE(build.failure, NULL);
    if (!result)
        r = asb_run_step(policy, &ready, options, &result, err);
    if (r < 0)
        return r;
    /* The whole run is timed, from before the first sandbox exists until the last is gone. */
    result->duration_ns = asb_now_ns() - started_ns;
    *ret = result;
    return 0;
}

int asb_run(const asb_policy *policy, const asb_job *job, asb_result **ret, asb_error *err)
{
    if (asb_job_is_graded(job))
        return asb_usage(err, "run it with asb_runner_run()", "the job has cases or a test");
    if (job->limits.count == 0)
        return asb_run_with(policy, job, NULL, ret, err);
    ASB_AUTO_POLICY asb_policy *narrowed = NULL;
    int r = asb_job_narrow_policy(job, policy, &narrowed, err);
    return r < 0 ? r : asb_run_with(narrowed, job, NULL, ret, err);
}

int asb_sandbox_start(asb_sandbox *sandbox, const asb_job *job, asb_process **ret, asb_error *err)
{
    int r = check_job(job, err);
    if (r < 0)
        return r;
    if (asb_job_is_graded(job) || job->limits.count > 0)
        return asb_usage(err, "set limits when it is opened",
                         "a job in an open sandbox can have no test, cases or limits of its own");

    /* The compiler runs on the back end that this sandbox settled on. */
    asb_policy settled = *asb_sandbox_policy(sandbox);
    settled.backend = (char *)asb_sandbox_spec(sandbox)->backend->name;
    ASB_AUTO_BUILD asb_build build = { 0 };
    asb_job ready;
    r = make_ready(&settled, job, NULL, &build, &ready, err);
    if (r < 0)
        return r;
    if (build.failure)
        return asb_process_from_result(sandbox, ASB_TAKE(build.failure, NULL), ret, err);
    return asb_process_start(sandbox, &ready, asb_job_executable(&ready), ret, err);
}

int asb_sandbox_exec(asb_sandbox *sandbox, const asb_job *job, asb_result **ret, asb_error *err)
{
    ASB_AUTO_PROCESS asb_process *process = NULL;
    int r = asb_sandbox_start(sandbox, job, &process, err);
    if (r == 0 && job->stdin_open)
        asb_process_close_stdin(process, NULL);
    return r < 0 ? r : asb_process_wait(process, -1, ret, err);
}
