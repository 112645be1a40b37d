/* Running a batch's jobs on this host, with one runner for each profile that they name. */
#include "front/batch/local.h"

#include <pthread.h>

#include "agent_sandbox/runner.h"
#include "core/policy/profile.h"
#include "sandbox/result.h"

typedef struct other_profile {
    struct other_profile *next;
    asb_runner *runner;
    char name[];
} other_profile;

struct asb_local {
    asb_local_options options;
    asb_runner *runner;
    pthread_mutex_t lock; /* for `others` */
    other_profile *others;
};

static int new_runner(const asb_local *local, const asb_policy *policy, asb_runner **ret,
                      asb_error *err)
{
    const char *preload = local->options.preload, *reason;
    int r = asb_runner_new(policy, preload, local->options.runner_flags, ret, err);
    if (r == 0 && preload && !asb_runner_is_warm(*ret, &reason))
        asb_policy_notify(policy, "--preload has no effect, as jobs start cold: %s", reason);
    return r;
}

int asb_local_open(const asb_local_options *options, asb_local **ret, asb_error *err)
{
    ASB_AUTO_FREE asb_local *local = malloc(sizeof *local);
    if (!local)
        return asb_no_memory(err);
    *local = (asb_local){ .options = *options, .lock = PTHREAD_MUTEX_INITIALIZER };
    int r = new_runner(local, options->policy, &local->runner, err);
    if (r == 0)
        *ret = ASB_TAKE(local, NULL);
    return r;
}

void asb_local_free(asb_local *local)
{
    if (!local)
        return;
    for (other_profile *other; (other = local->others); free(other)) {
        local->others = other->next;
        asb_runner_free(other->runner);
    }
    asb_runner_free(local->runner);
    free(local);
}

/* A line of a data file must not be able to turn the sandbox off, or have a file read. */
static int load_other(const asb_local *local, const char *name, asb_policy **ret, asb_error *err)
{
    const asb_local_options *options = &local->options;
    if (options->named_profile)
        return asb_usage(err, NULL, "the job names the profile '%s', but --profile is '%s'", name,
                         options->named_profile);
    if (!asb_profile_is_builtin(name))
        return asb_usage(
            err, "a job may name hardened, agent, judge or coding; give a file to --profile",
            "unknown profile '%s'", name);
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int r = options->load_profile(options->userdata, name, &policy, err);
    if (r < 0)
        return r;
    if (policy->level != ASB_LEVEL_HARDENED)
        return asb_usage(err, "if you mean it, give that profile to --profile",
                         "a job may not choose '%s', which is not hardened", name);
    *ret = ASB_TAKE(policy, NULL);
    return 0;
}

static int find_other(asb_local *local, const char *name, asb_runner **ret, asb_error *err)
{
    for (other_profile *other = local->others; other; other = other->next) {
        if (asb_streq(other->name, name)) {
            *ret = other->runner;
            return 0;
        }
    }
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int r = load_other(local, name, &policy, err);
    if (r < 0)
        return r;
    ASB_AUTO_FREE other_profile *other = malloc(sizeof *other + strlen(name) + 1);
    if (!other)
        return asb_no_memory(err);
    if ((r = new_runner(local, policy, &other->runner, err)) < 0)
        return r;
    memcpy(other->name, name, strlen(name) + 1);
    other->next = local->others;
    *ret = other->runner;
    local->others = ASB_TAKE(other, NULL);
    return 0;
}

int asb_local_run(void *userdata, const asb_job *job, const asb_value *object, json_t **ret_result,
                  asb_error *err)
{
    (void)object;
    asb_local *local = userdata;
    const char *named = local->options.named_profile;
    asb_runner *runner = local->runner;
    int r = 0;
    if (job->profile && !asb_streq(job->profile, local->options.policy->profile) &&
        !(named && asb_streq(job->profile, named))) {
        pthread_mutex_lock(&local->lock);
        r = find_other(local, job->profile, &runner, err);
        pthread_mutex_unlock(&local->lock);
    }
    ASB_AUTO_RESULT asb_result *result = NULL;
    if (r < 0 || (r = asb_runner_run(runner, NULL, job, &result, err)) < 0)
        return r;
    *ret_result = asb_result_json(result);
    return *ret_result ? 0 : asb_no_memory(err);
}
