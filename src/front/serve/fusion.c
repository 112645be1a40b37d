/* SandboxFusion's POST /run_code, as a job and its result. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "front/serve/routes.h"
#include "front/serve/run.h"
#include "sandbox/language/language.h"

enum { DEFAULT_TIMEOUT_S = 10 };

typedef struct {
    asb_language language;
    json_t *code, *input, *files, *fetch_files, *args;
    double timeout_s, memory_mib;
} order;

static void order_free(order *asked)
{
    asb_language_free(&asked->language);
}

static bool read_order(asb_request *request, json_t *body, const asb_policy *policy, order *ret)
{
    const char *name = NULL;
    *ret = (order){ .timeout_s = DEFAULT_TIMEOUT_S };
    if (!asb_request_read(
            request, body, { "code", .bytes = &ret->code, .required = true },
            { "language", .text = &name, .required = true }, { "stdin", .bytes = &ret->input },
            { "files", .object = &ret->files }, { "fetch_files", .text_list = &ret->fetch_files },
            { "args", .text_list = &ret->args }, { "run_timeout", .number = &ret->timeout_s },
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

/* SandboxFusion skips a file whose content is null. */
static int add_file(asb_job *job, const char *name, const json_t *content, asb_error *err)
{
    ASB_AUTO_BUF asb_buf data = { 0 };
    if (json_is_null(content))
        return 0;
    if (!json_is_string(content) ||
        asb_buf_decode_base64(&data, json_string_value(content), json_string_length(content)) < 0)
        return asb_usage(err, NULL, "the content of '%s' in 'files' is not base64", name);
    return data.failed ? asb_no_memory(err)
                       : asb_job_add_file(job, name, asb_buf_str(&data), data.size, 0644, err);
}

static int add_files(asb_job *job, const order *asked, asb_error *err)
{
    int status = 0;
    const char *name;
    json_t *content;
    json_object_foreach(asked->files, name, content)
        status = status ?: add_file(job, name, content, err);
    for (size_t i = 0; status == 0 && i < json_array_size(asked->fetch_files); i++)
        status = asb_job_add_file_out(job, json_string_value(json_array_get(asked->fetch_files, i)),
                                      err);
    return status;
}

/* Trainers send the same generous limits with every job, so the lower of the two holds. */
static int lower_limits(asb_job *job, const order *asked, const asb_policy *policy, asb_error *err)
{
    if (asked->timeout_s <= 0)
        return asb_usage(err, NULL, "'run_timeout' must be above 0");
    job->timeout_ms = (int64_t)ASB_MIN(asked->timeout_s * 1000 + 0.999, (double)policy->timeout_ms);
    const double memory_bytes = asked->memory_mib * (double)ASB_MIB;
    if (memory_bytes > 0 && memory_bytes < (double)policy->memory_bytes)
        asb_strv_printf(&job->limits, "memory=%" PRIu64, (uint64_t)memory_bytes);
    return job->limits.failed ? asb_no_memory(err) : 0;
}

static int fill_job(asb_job *job, const order *asked, const asb_policy *policy, asb_error *err)
{
    return set_program(job, asked, err)
               ?: asb_job_set_stdin(job, json_string_value(asked->input) ?: "",
                                    json_string_length(asked->input), err)
               ?: add_files(job, asked, err) ?: lower_limits(job, asked, policy, err);
}

static json_t *describe_step(const asb_result *result)
{
    const char *status = result->status == ASB_STATUS_ERROR ? "Error"
                         : result->timed_out                ? "TimeLimitExceeded"
                                                            : "Finished";
    /* As Python reports it: a signal is a negative code. */
    json_t *code = asb_streq(status, "Finished")
                       ? json_integer(result->signal ? -result->signal : result->exit_code)
                       : json_null();
    return json_pack("{ss,sf,so,so,so}", "status", status, "execution_time",
                     (double)result->program_ns / (double)ASB_SECOND, "return_code", code, "stdout",
                     asb_json_bytes(asb_buf_str(&result->out), result->out.size), "stderr",
                     asb_json_bytes(asb_buf_str(&result->errors), result->errors.size));
}

/* A result holds nothing of a compilation that worked. */
static json_t *describe_good_compilation(void)
{
    return json_pack("{ss,sn,si,ss,ss}", "status", "Finished", "execution_time", "return_code", 0,
                     "stdout", "", "stderr", "");
}

static json_t *describe_files(const asb_result *result)
{
    json_t *files = json_object();
    const char *name;
    const void *data;
    size_t size;
    for (size_t i = 0; asb_result_file(result, i, &name, &data, &size); i++)
        json_object_set_new(files, name, asb_json_base64(data, size));
    return files;
}

static json_t *describe(const asb_result *result, bool compiled)
{
    const bool failed = result->status == ASB_STATUS_ERROR;
    const bool ran = result->status != ASB_STATUS_COMPILE_ERROR;
    const char *status = failed                            ? "SandboxError"
                         : result->status == ASB_STATUS_OK ? "Success"
                                                           : "Failed";
    const char *message = result->error ?: result->hints.count ? result->hints.items[0] : "";
    json_t *compilation = !ran                  ? describe_step(result)
                          : compiled && !failed ? describe_good_compilation()
                                                : NULL;
    return json_pack("{ss,so,so?,so?,sn,so}", "status", status, "message", asb_json_text(message),
                     "compile_result", compilation, "run_result",
                     ran ? describe_step(result) : NULL, "executor_pod_name", "files",
                     describe_files(result));
}

void asb_serve_run_code(asb_server *server, asb_request *request)
{
    const asb_offer *offer =
        asb_server_choose_offer(server, request, asb_request_query(request, "profile"));
    json_auto_t *body = offer ? asb_request_json(request) : NULL;
    ASB_AUTO(order_free) order asked = { 0 };
    if (!body || !read_order(request, body, offer->policy, &asked))
        return;
    asb_error error;
    ASB_AUTO_JOB asb_job *job = NULL;
    if (asb_job_new(&job, &error) < 0 || fill_job(job, &asked, offer->policy, &error) < 0) {
        asb_reply_error(request, MHD_HTTP_BAD_REQUEST, &error);
        return;
    }
    ASB_AUTO_RESULT asb_result *result = asb_server_run_job(server, request, offer, job);
    if (result)
        asb_reply_json(request, MHD_HTTP_OK, describe(result, asked.language.compile.count > 0));
}
