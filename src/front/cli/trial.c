/* Finding out what this host makes of a policy. */
#include "front/cli/trial.h"

#include "backend/backend.h"
#include "provision/provision.h"
#include "provision/run.h"

static int run_true(const asb_policy *policy, const asb_backend *backend, asb_trial *trial)
{
    asb_job job = ASB_JOB_EMPTY;
    job.argv = (asb_strv){ .items = (char *[]){ "/bin/sh", "-c", ":", NULL }, .count = 3 };
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = asb_run_with(policy, &job, &(asb_run_options){ .backend = backend }, &result,
                         &trial->error);
    if (r < 0)
        return r;
    if (result->error)
        return asb_fail(&trial->error, -EIO, NULL, "%s", result->error);
    if (result->status != ASB_STATUS_OK)
        return asb_fail(&trial->error, -EIO, NULL,
                        "even an empty script fails inside: %s, exit code %d",
                        asb_status_name(result->status), result->exit_code);
    trial->ran = true;
    trial->enforced = result->enforced;
    return 0;
}

void asb_trial_run(const asb_policy *policy, bool thorough, asb_trial *ret)
{
    *ret = (asb_trial){ 0 };
    const asb_backend *backend;
    if (asb_provision_choose(policy, &backend, &ret->error) < 0)
        return;
    ret->backend = backend->name;
    if (backend->probe && backend->probe(policy, &ret->error) < 0)
        return;
    ret->usable = (!thorough && !asb_backend_has(backend, ASB_BACKEND_STARTS_AT_ONCE)) ||
                  run_true(policy, backend, ret) == 0;
}
