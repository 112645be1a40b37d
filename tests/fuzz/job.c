/* libFuzzer target for jobs in JSON, which `serve` takes from its clients. */
#include "sandbox/job.h"
#include "core/policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ASB_AUTO_JOB asb_job *job = NULL;
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_POLICY asb_policy *narrow = NULL;
    if (asb_job_from_json((const char *)data, size, &job, NULL) < 0 ||
        asb_policy_new(NULL, &policy, NULL) < 0 ||
        asb_job_narrow_policy(job, policy, &narrow, NULL) < 0)
        return 0;
    if (narrow->memory_bytes > policy->memory_bytes || narrow->timeout_ms > policy->timeout_ms ||
        (asb_policy_protections(policy) & ~asb_policy_protections(narrow)))
        abort();
    return 0;
}
