/* Running a job: in a sandbox of its own (open, put, exec, get, close), or in one that is open. */
#include "provision/run.h"

#include "provision/languages/language.h"
#include "sandbox/handle.h"

static int check_job(const asb_job *job, asb_error *err)
{
    if (!job->language && job->argv.count == 0)
        return asb_usage(err, "give it code or a command", "the job has nothing to run");
    return 0;
}

static bool needs_compiler(const asb_job *job)
{
    const asb_language *language = job->language ? asb_language_find(job->language, NULL) : NULL;
    return language && language->compiler;
}

static int open_for(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                    asb_sandbox **ret, asb_error *err)
{
    const asb_run_options how = options ? *options : (asb_run_options){ 0 };
    const asb_open_options open_options = {
        .one_shot = true,
        .lifetime_ms = asb_job_lifetime_ms(job, policy),
        .cancel_fd = job->cancel_fd,
        .context = how.context,
        .exec_flags = how.exec_flags,
        .first_cpu = how.first_cpu,
    };
    return asb_provision_open(policy, how.backend, &open_options, ret, err);
}

static int run_once(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                    const asb_buf *compiled, asb_result **ret, asb_error *err)
{
    if (job->timeout_ms < 0)
        return asb_usage(err, "give it a timeout, or open a sandbox",
                         "a one-shot run needs a deadline");
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    ASB_AUTO_PROCESS asb_process *process = NULL;
    int r = open_for(policy, job, options, &sandbox, err);
    if (r == 0)
        r = asb_sandbox_bind(sandbox, job, err);
    if (r == 0)
        r = asb_process_start(sandbox, job, compiled, &process, err);
    if (r < 0)
        return r;
    if (job->stdin_open)
        asb_process_close_stdin(process, NULL);
    return asb_process_wait(process, -1, ret, err);
}

/* The whole run is timed, from before the sandbox exists until it is gone. */
static int timed(int r, uint64_t started_ns, asb_result *const *ret)
{
    if (r == 0)
        (*ret)->duration_ns = asb_now_ns() - started_ns;
    return r;
}

int asb_run_compiled(const asb_policy *policy, const asb_job *job, const asb_buf *program,
                     asb_result **ret, asb_error *err)
{
    uint64_t started_ns = asb_now_ns();
    return timed(run_once(policy, job, NULL, program, ret, err), started_ns, ret);
}

int asb_run_with(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                 asb_result **ret, asb_error *err)
{
    uint64_t started_ns = asb_now_ns();
    int r = check_job(job, err);
    if (r < 0)
        return r;
    if (!needs_compiler(job))
        return timed(run_once(policy, job, options, NULL, ret, err), started_ns, ret);
    ASB_AUTO_BUF asb_buf program = { 0 };
    asb_result *failure = NULL;
    if ((r = asb_compile(policy, job, &program, &failure, err)) == 0 && failure)
        *ret = failure;
    else if (r == 0)
        r = run_once(policy, job, NULL, &program, ret, err);
    return timed(r, started_ns, ret);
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
    if (!needs_compiler(job))
        return asb_process_start(sandbox, job, NULL, ret, err);
    ASB_AUTO_BUF asb_buf program = { 0 };
    asb_result *failure = NULL;
    if ((r = asb_compile(sandbox->policy, job, &program, &failure, err)) < 0)
        return r;
    return failure ? asb_process_from_result(sandbox, failure, ret, err)
                   : asb_process_start(sandbox, job, &program, ret, err);
}

int asb_sandbox_exec(asb_sandbox *sandbox, const asb_job *job, asb_result **ret, asb_error *err)
{
    ASB_AUTO_PROCESS asb_process *process = NULL;
    int r = asb_sandbox_start(sandbox, job, &process, err);
    if (r == 0 && job->stdin_open)
        asb_process_close_stdin(process, NULL);
    return r < 0 ? r : asb_process_wait(process, -1, ret, err);
}
