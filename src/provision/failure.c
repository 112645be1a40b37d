/* The result of a job that could not be run. */
#include "provision/failure.h"

static bool copy_text(char **to, const char *from)
{
    return !from || (*to = strdup(from));
}

asb_result *asb_result_of_failure(const asb_policy *policy, const asb_job *job,
                                  const asb_error *failure)
{
    ASB_AUTO_RESULT asb_result *result = asb_result_new(policy);
    if (!result)
        return NULL;
    asb_result_set_error(result, failure);
    if (!job)
        return ASB_TAKE(result, NULL);

    if (asb_job_is_graded(job))
        result->verdict = ASB_VERDICT_ERROR;
    if (!copy_text(&result->id_json, job->id_json) ||
        !copy_text(&result->meta_json, job->meta_json))
        return NULL;
    return ASB_TAKE(result, NULL);
}
