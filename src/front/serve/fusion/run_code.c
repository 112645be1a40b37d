/*
 * SandboxFusion's POST /run_code, as a job and its result.
 *
 * A trainer scores 0 for any answer but a right one. verl's client tries again only after a 504,
 * and stops reading after compile_timeout + run_timeout + 10 s. So what a busy server cannot do by
 * then gets a 504 before then.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "front/serve/fusion/common.h"
#include "front/serve/routes.h"
#include "runner/cpus.h"
#include "sandbox/language/language.h"

enum {
    DEFAULT_TIMEOUT_S = 10,
    SPARE_MS = 7000, /* verl's 10 s, less the time to stop a program and to answer */
    STRETCH = 2,     /* the default --jobs is twice the CPUs, so each may get half of one */
};

typedef struct {
    asb_language language;
    json_t *code, *input, *files, *fetch_files, *args;
    double timeout_s, compile_s, memory_mib;
} order;

static void order_free(order *asked)
{
    asb_language_free(&asked->language);
}

static bool read_order(asb_request *request, json_t *body, const asb_policy *policy, order *ret)
{
    const char *name = NULL;
    *ret = (order){ .timeout_s = DEFAULT_TIMEOUT_S, .compile_s = DEFAULT_TIMEOUT_S };
    if (!asb_request_read(
            request, body, { "code", .bytes = &ret->code, .required = true },
            { "language", .text = &name, .required = true }, { "stdin", .bytes = &ret->input },
            { "files", .object = &ret->files }, { "fetch_files", .text_list = &ret->fetch_files },
            { "args", .text_list = &ret->args }, { "run_timeout", .number = &ret->timeout_s },
            { "compile_timeout", .number = &ret->compile_s },
            { "memory_limit_MB", .number = &ret->memory_mib }))
        return false;
    asb_error error;
    if (asb_language_load(policy, name, &ret->language, &error) == 0)
        return true;
    asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "the language is not supported: %s; %s",
                      error.message, error.hint);
    return false;
}

static int set_program(asb_job *job, const order *asked, asb_error *err)
{
    int r = asb_job_set_code(job, asked->language.name, json_string_value(asked->code),
                             json_string_length(asked->code), err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(asked->args); i++)
        asb_strv_add(&job->argv, json_string_value(json_array_get(asked->args, i)));
    return job->argv.failed ? asb_no_memory(err) : 0;
}

static int fill_job(asb_job *job, const order *asked, asb_offer *offer, asb_error *err)
{
    if (asked->timeout_s <= 0)
        return asb_usage(err, NULL, "'run_timeout' must be above 0");
    int r = set_program(job, asked, err);
    if (r == 0 && asked->input)
        r = asb_job_set_stdin(job, json_string_value(asked->input),
                              json_string_length(asked->input), err);
    if (r == 0)
        r = asb_fusion_add_files(job, asked->files, asked->fetch_files, err);
    if (r == 0)
        r = asb_fusion_limit_memory(offer, asked->memory_mib, job, err);
    return r;
}

typedef struct {
    uint64_t run_ms;    /* the program's time */
    uint64_t cpu_ms;    /* the same as CPU time, or 0 where the profile counts only wall time */
    uint64_t end_by_ns; /* for its client to hear of it */
} budget;

static budget budget_of(const order *asked, asb_offer *offer)
{
    const asb_policy *policy = offer->policy;
    const uint64_t asked_ms = asb_fusion_ms(asked->timeout_s);
    /* A language with no compiler can spend the compiler's time in the queue. */
    const bool unused = asked->language.compile.count == 0 && asked->compile_s > 0;
    const uint64_t all_ms = asked_ms + SPARE_MS + (unused ? asb_fusion_ms(asked->compile_s) : 0);
    budget time = {
        .run_ms = asb_fusion_lower(offer, ASB_OFFER_TIMEOUT, asked_ms, policy->timeout_ms),
        .end_by_ns = asb_deadline_ns((int64_t)all_ms),
    };
    if (policy->cpu_time_ms > 0)
        time.cpu_ms = asb_fusion_lower(offer, ASB_OFFER_CPU_TIME, time.run_ms, policy->cpu_time_ms);
    return time;
}

/* `ended` counts a run that has just given up its turn. */
static bool is_crowded(asb_server *server, uint64_t ended)
{
    const asb_gate_load load = asb_gate_get_load(&server->gate);
    return load.active + ended > asb_usable_cpus();
}

/* While runs share CPUs, the limit is on CPU time, and the wall time stretches to allow for it. */
static void set_time(asb_job *job, const budget *time, const asb_policy *policy, bool crowded)
{
    job->timeout_ms = (int64_t)time->run_ms;
    if (!crowded || time->cpu_ms == 0)
        return;
    const uint64_t left_ms = (uint64_t)asb_timeout_ms(time->end_by_ns);
    uint64_t wall_ms = ASB_MIN(STRETCH * time->run_ms, left_ms);
    if (policy->timeout_ms > 0)
        wall_ms = ASB_MIN(wall_ms, policy->timeout_ms);
    job->timeout_ms = (int64_t)ASB_MAX(wall_ms, time->run_ms);
    asb_strv_printf(&job->limits, "cpu-time=%" PRIu64 ".%03" PRIu64, time->cpu_ms / 1000,
                    time->cpu_ms % 1000);
}

/*
 * Whether it was stopped while it worked on a shared CPU, without the whole stretch. With all of
 * that the timeout stands, or every endless loop would be sent again.
 */
static bool was_crowded_out(const asb_result *result, const asb_job *job, const budget *time)
{
    const uint64_t wall_ms = (uint64_t)job->timeout_ms, cpu_ms = result->cpu_ns / ASB_MS;
    return result->status == ASB_STATUS_TIMED_OUT && wall_ms < STRETCH * time->run_ms &&
           cpu_ms > wall_ms / 8 && cpu_ms < time->cpu_ms / 4 * 3;
}

/* A result holds nothing of a compilation that worked. */
static json_t *describe_good_compilation(void)
{
    return json_pack("{ss,sn,si,ss,ss}", "status", "Finished", "execution_time", "return_code", 0,
                     "stdout", "", "stderr", "");
}

static json_t *describe(const asb_result *result, bool compiled)
{
    const bool failed = result->status == ASB_STATUS_ERROR;
    const bool ran = result->status != ASB_STATUS_COMPILE_ERROR;
    json_t *compilation = !ran                  ? asb_fusion_describe_step(result)
                          : compiled && !failed ? describe_good_compilation()
                                                : NULL;
    return json_pack("{ss,so,so?,so?,sn,so}", "status", asb_fusion_status(result), "message",
                     asb_fusion_message(result), "compile_result", compilation, "run_result",
                     ran ? asb_fusion_describe_step(result) : NULL, "executor_pod_name", "files",
                     asb_fusion_describe_files(result));
}

void asb_serve_run_code(asb_server *server, asb_request *request)
{
    asb_offer *offer = asb_fusion_choose_offer(server, request);
    json_auto_t *body = offer ? asb_request_json(request) : NULL;
    ASB_AUTO(order_free) order asked = { 0 };
    if (!body || !read_order(request, body, offer->policy, &asked))
        return;
    asb_error error;
    ASB_AUTO_JOB asb_job *job = NULL;
    if (asb_job_new(&job, &error) < 0 || fill_job(job, &asked, offer, &error) < 0) {
        asb_reply_error(request, MHD_HTTP_BAD_REQUEST, &error);
        return;
    }
    const budget time = budget_of(&asked, offer);
    const int start_within_ms = asb_timeout_ms(time.end_by_ns - time.run_ms * ASB_MS);
    if (!asb_fusion_take_turn(server, request, (uint64_t)start_within_ms))
        return;
    set_time(job, &time, offer->policy, is_crowded(server, 0));
    ASB_AUTO_RESULT asb_result *result = asb_server_use_turn(server, request, offer, job);
    if (!result)
        return;
    if (was_crowded_out(result, job, &time) && is_crowded(server, 1))
        asb_reply_problem(request, MHD_HTTP_GATEWAY_TIMEOUT,
                          "the server was too busy to give the program its time; try again");
    else
        asb_reply_json(request, MHD_HTTP_OK, describe(result, asked.language.compile.count > 0));
}
