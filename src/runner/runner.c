/*
 * The runner gives each job the fastest sandbox in which it behaves as in a fresh one: a slot with
 * a started Python, a slot without, one that was started ahead, or a fresh one after all.
 */
#include "runner/runner.h"

#include "base/affinity.h"
#include "provision/run.h"
#include "runner/ahead.h"
#include "runner/eligible.h"
#include "runner/grading/grading.h"
#include "runner/pool.h"
#include "runner/seats.h"
#include "sandbox/handle.h"

struct asb_runner {
    asb_policy *policy;
    char *preload;
    asb_error why_fresh; /* its code is 0 when the runner keeps slots */
    asb_error why_cold;  /* likewise, when Python may start warm in them */
    asb_pool pool;
    asb_ahead *ahead; /* or NULL */
    asb_seats seats;
    asb_bytecode bytecode;
};

/* One call of asb_runner_run(). */
typedef struct {
    asb_runner *runner;
    uint32_t first_cpu;
} call;

/* The program has not run, and may be tried in another slot of the same kind, or of another. */
enum { TRY_ANOTHER_SLOT = 1, TRY_ANOTHER_KIND };

static void note_setback(asb_runner *runner, const asb_policy *policy, bool warm,
                         const asb_error *why, bool worth_telling)
{
    if (asb_pool_note_setback(&runner->pool, policy, warm, why) && warm && worth_telling)
        asb_policy_notify(runner->policy, "%s, so jobs now start cold", why->message);
}

static int lose_slot(asb_runner *runner, const asb_policy *policy, asb_pooled *pooled, int code)
{
    const bool warm = pooled->warm, was_new = pooled->jobs == 0;
    asb_pool_destroy(&runner->pool, pooled);
    /* A job can leave a slot unclean, but cannot reach a template. */
    if (!was_new && (code == ASB_SLOT_UNCLEAN || !warm))
        return TRY_ANOTHER_SLOT;
    asb_error why;
    (void)asb_fail(&why, code, NULL, "the %s has ended", warm ? "Python template" : "slot");
    note_setback(runner, policy, warm, &why, true);
    return TRY_ANOTHER_KIND;
}

/* The job as that slot is to run it. It borrows. */
static asb_job job_for(const asb_runner *runner, const asb_pooled *pooled, const asb_job *job)
{
    asb_job chosen = *job;
    if (job->harnessed_code && pooled->warm && runner->pool.python.prelude) {
        chosen.code = *job->harnessed_code;
        chosen.input = *job->harnessed_input;
    }
    return chosen;
}

static int run_bound(asb_pooled *pooled, const asb_job *job, asb_result **ret, asb_error *err)
{
    asb_sandbox *sandbox = asb_slot_sandbox(pooled->slot);
    ASB_AUTO_PROCESS asb_process *process = NULL;
    int r = asb_process_start(sandbox, job, asb_job_executable(job), &process, err);
    if (r < 0 && r != -ECANCELED && !asb_sandbox_alive(sandbox))
        return ASB_SLOT_NO_TEMPLATE;
    if (r < 0)
        return r;
    if (job->stdin_open)
        asb_process_close_stdin(process, NULL);
    r = asb_process_wait(process, -1, ret, err);
    if (r < 0)
        return r;
    (*ret)->warm = pooled->warm;
    (*ret)->reused = pooled->jobs > 0;
    return 0;
}

static int try_slot(const call *c, const asb_policy *policy, const asb_job *job, bool warm,
                    asb_result **ret, asb_error *err)
{
    asb_runner *runner = c->runner;
    if (asb_pool_has_setback(&runner->pool, policy, warm, NULL))
        return TRY_ANOTHER_KIND;
    asb_pooled *pooled;
    asb_error why;
    int r = asb_pool_take(&runner->pool, policy, warm, c->first_cpu, job->cancel_fd, &pooled, &why);
    if (r < 0 && why.kind == ASB_ERROR_CANCELLED)
        return asb_error_copy(err, &why);
    if (r < 0) { /* if the policy or the host is at fault, a fresh sandbox will say so */
        note_setback(runner, policy, warm, &why, false);
        return TRY_ANOTHER_KIND;
    }
    if (warm && asb_job_shadows_module(policy, job, pooled->modules.data)) {
        asb_pool_give_back(&runner->pool, pooled);
        return TRY_ANOTHER_KIND;
    }

    r = asb_slot_bind(pooled->slot, policy, c->first_cpu);
    if (r < 0)
        return lose_slot(runner, policy, pooled, r);
    const asb_job chosen = job_for(runner, pooled, job);
    r = run_bound(pooled, &chosen, ret, err);
    if (r == ASB_SLOT_NO_TEMPLATE)
        return lose_slot(runner, policy, pooled, r);

    pooled->jobs++;
    if (asb_slot_reset(pooled->slot) == 0)
        asb_pool_give_back(&runner->pool, pooled);
    else
        asb_pool_destroy(&runner->pool, pooled);
    return r;
}

static int try_kind(const call *c, const asb_policy *policy, const asb_job *job, bool warm,
                    asb_result **ret, asb_error *err)
{
    /* Each turn destroys an idle slot, and a new one is not tried twice. */
    int r;
    do
        r = try_slot(c, policy, job, warm, ret, err);
    while (r == TRY_ANOTHER_SLOT);
    return r;
}

static bool may_use_slot(const asb_runner *runner, const asb_policy *policy, const asb_job *job)
{
    /* With a protection off, a job could change more than a reset knows of. */
    const bool is_control = runner->pool.resets != ASB_RESET_ALL;
    if (runner->why_fresh.code < 0 || (policy->off != 0 && !is_control))
        return false;
    return !job->tty && job->timeout_ms >= 0 && asb_policy_may_use_slots(policy, NULL) == 0;
}

static bool may_start_warm(const asb_runner *runner, const asb_policy *policy, const asb_job *job)
{
    return runner->why_cold.code == 0 && asb_policy_may_start_warm(policy, NULL) == 0 &&
           asb_job_may_start_warm(policy, job, asb_pool_preloads(&runner->pool, policy));
}

/* Gives a compiler or a program its sandbox. */
static int run_step(void *userdata, const asb_policy *policy, const asb_job *job, asb_result **ret,
                    asb_error *err)
{
    const call *c = userdata;
    int r = TRY_ANOTHER_KIND;
    if (may_use_slot(c->runner, policy, job)) {
        if (may_start_warm(c->runner, policy, job))
            r = try_kind(c, policy, job, true, ret, err);
        if (r == TRY_ANOTHER_KIND)
            r = try_kind(c, policy, job, false, ret, err);
    }
    if (r != TRY_ANOTHER_KIND)
        return r;
    r = asb_ahead_run(c->runner->ahead, policy, job, ret, err);
    if (r != ASB_AHEAD_NONE)
        return r;
    const asb_run_options fresh = { .first_cpu = c->first_cpu };
    return asb_run_fresh(policy, job, &fresh, ret, err);
}

static int run_one(void *userdata, const asb_policy *policy, const asb_job *job, asb_result **ret,
                   asb_error *err)
{
    static const asb_buf nothing_compiled;
    const asb_run_options options = { .step = run_step, .userdata = userdata };
    /* Spares reading the language's file, only to find that it has no compiler. */
    asb_job ready = *job;
    if (!ready.executable && asb_is_built_in_python(policy, job->language))
        ready.executable = &nothing_compiled;
    return asb_run_with(policy, &ready, &options, ret, err);
}

int asb_runner_run(asb_runner *runner, const asb_policy *policy, const asb_job *job,
                   asb_result **ret, asb_error *err)
{
    call c = { runner };
    const bool own_python = !policy || asb_policy_same_walls(policy, runner->policy);
    policy = policy ? policy : runner->policy;
    const asb_grader grader = { run_one, &c, policy, own_python ? &runner->bytecode : NULL };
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

static int open_first_slot(asb_runner *runner, asb_error *err)
{
    asb_pooled *pooled;
    int r = asb_pool_take(&runner->pool, runner->policy, true, 0, -1, &pooled, err);
    if (r == 0)
        asb_pool_give_back(&runner->pool, pooled);
    return r;
}

/* Fails only for what the caller must put right: the policy, or a module to preload. */
static int start_python(asb_runner *runner, asb_error *err)
{
    ASB_AUTO_SPEC const asb_spec *spec = NULL;
    int r = asb_provision(runner->policy, NULL, -1, &spec, err);
    if (r < 0)
        return r;
    asb_error why;
    if (open_first_slot(runner, &why) == 0)
        return 0;
    runner->why_cold = why;
    if (why.kind != ASB_ERROR_USAGE)
        return 0;

    /* The modules are not to blame where Python cannot be a template without them either. */
    runner->pool.python.preload = "";
    if (open_first_slot(runner, &runner->why_cold) < 0 && runner->why_cold.kind != ASB_ERROR_USAGE)
        return 0;
    return asb_error_copy(err, &why);
}

/* Whether there are slots, and whether Python starts warm in them. */
static void decide(asb_runner *runner, unsigned flags)
{
    if (flags & ASB_RUNNER_FRESH)
        (void)asb_fail(&runner->why_fresh, -ENOTSUP, NULL, "fresh sandboxes were asked for");
    if (runner->why_fresh.code < 0)
        runner->why_cold = runner->why_fresh;
    else if (flags & ASB_RUNNER_COLD)
        (void)asb_fail(&runner->why_cold, -ENOTSUP, NULL, "cold starts were asked for");
    else if (asb_policy_may_use_slots(runner->policy, &runner->why_cold) == 0)
        asb_policy_may_start_warm(runner->policy, &runner->why_cold);
}

ASB_DEFINE_AUTO(asb_runner, asb_runner_free)

int asb_runner_new_with(const asb_policy *policy, const char *preload, unsigned flags,
                        uint32_t resets, asb_runner **ret, asb_error *err)
{
    if (flags & ~(unsigned)(ASB_RUNNER_COLD | ASB_RUNNER_FRESH))
        return asb_usage(err, NULL, "unknown runner flags %#x", flags);
    ASB_AUTO(asb_runner_freep) asb_runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return asb_no_memory(err);
    asb_bytecode_init(&runner->bytecode);
    int r = asb_policy_check(policy, err);
    if (r < 0)
        return r;
    r = asb_policy_copy(policy, &runner->policy, err);
    if (r < 0)
        return r;
    runner->preload = strdup(preload ? preload : "");
    if (!runner->preload)
        return asb_no_memory(err);
    r = asb_pool_init(&runner->pool, runner->policy, runner->preload, resets);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot draw a hash seed");
    asb_seats_init(&runner->seats, asb_allowed_cpus(), asb_policy_whole_cpus(policy));

    /* Only a policy that is made for grading pays for loading the harnesses in each slot. */
    if (policy->quiet_cases)
        runner->pool.python.prelude = asb_bytecode_prelude(&runner->bytecode);
    decide(runner, flags);
    if (runner->why_cold.code == 0) {
        r = start_python(runner, err);
        if (r < 0)
            return r;
    }
    if (!(flags & ASB_RUNNER_FRESH)) {
        r = asb_ahead_new(runner->policy, &runner->ahead, err);
        if (r < 0)
            return r;
    }
    *ret = ASB_TAKE(runner, NULL);
    return 0;
}

int asb_runner_new(const asb_policy *policy, const char *preload, unsigned flags, asb_runner **ret,
                   asb_error *err)
{
    return asb_runner_new_with(policy, preload, flags, ASB_RESET_ALL, ret, err);
}

void asb_runner_expect_job(asb_runner *runner)
{
    asb_ahead_begin(runner->ahead);
}

void asb_runner_free(asb_runner *runner)
{
    if (!runner)
        return;
    asb_ahead_free(runner->ahead);
    asb_pool_free(&runner->pool);
    asb_bytecode_free(&runner->bytecode);
    asb_policy_free(runner->policy);
    free(runner->preload);
    free(runner);
}

bool asb_runner_is_warm(const asb_runner *runner, const char **ret_reason)
{
    const bool may = runner->why_cold.code == 0;
    if (may && !asb_pool_has_setback((asb_pool *)&runner->pool, runner->policy, true, NULL))
        return true;
    if (ret_reason)
        *ret_reason = may ? "the Python template has ended" : runner->why_cold.message;
    return false;
}

bool asb_result_is_warm(const asb_result *result)
{
    return result->warm;
}

bool asb_result_is_reused(const asb_result *result)
{
    return result->reused;
}
