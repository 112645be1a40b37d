/* Running one job in a sandbox of its own: open, put, exec, get, close. */
#include "provision/fresh.h"

#include "sandbox/handle.h"

static int open_for(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                    asb_sandbox **ret, asb_error *err)
{
    const asb_run_options how = options ? *options : (asb_run_options){ 0 };
    const asb_open_options open_options = {
        .one_shot = true,
        .lifetime_ms = asb_job_lifetime_ms(job, policy),
        .cancel_fd = job->cancel_fd,
        .first_cpu = how.first_cpu,
    };
    return asb_provision_open(policy, how.backend, &open_options, ret, err);
}

int asb_run_fresh(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                  asb_result **ret, asb_error *err)
{
    if (job->timeout_ms < 0)
        return asb_usage(err, "give it a timeout, or open a sandbox",
                         "a one-shot run needs a deadline");
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    int r = open_for(policy, job, options, &sandbox, err);
    if (r < 0)
        return r;
    return asb_process_run(sandbox, job, ret, err);
}

int asb_run_step(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                 asb_result **ret, asb_error *err)
{
    if (options && options->step)
        return options->step(options->userdata, policy, job, ret, err);
    return asb_run_fresh(policy, job, options, ret, err);
}
