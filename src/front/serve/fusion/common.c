/* The limits, files and answers of SandboxFusion's calls. See common.h. */
#include "front/serve/fusion/common.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/policy/value.h"

asb_offer *asb_fusion_choose_offer(asb_server *server, asb_request *request)
{
    const char *name = asb_request_query(request, "profile");
    const asb_offer *offer =
        asb_server_choose_offer(server, request, name ? name : server->config->fusion_profile);
    return offer ? &server->offers[offer - server->offers] : NULL;
}

uint64_t asb_fusion_ms(double seconds)
{
    enum { DAY_S = 24 * 3600 };
    return (uint64_t)(ASB_MIN(seconds, DAY_S) * 1000 + 0.999);
}

uint64_t asb_fusion_lower(asb_offer *offer, asb_offer_limit which, uint64_t asked, uint64_t allowed)
{
    static const struct {
        const char *name, *flag;
        asb_unit unit;
    } limits[] = {
        [ASB_OFFER_TIMEOUT] = { "time", "timeout", ASB_UNIT_MS },
        [ASB_OFFER_CPU_TIME] = { "CPU time", "cpu-time", ASB_UNIT_MS },
        [ASB_OFFER_MEMORY] = { "memory", "memory", ASB_UNIT_BYTES },
    };
    if (allowed == 0 || asked <= allowed)
        return asked;
    if (!atomic_exchange(&offer->was_lowered[which], true))
        asb_policy_notify(offer->policy,
                          "a request's %s limit of %s was lowered to the %s of profile '%s', which "
                          "may fail right answers; raise it with --%s (not reported again)",
                          limits[which].name, asb_format_quantity(limits[which].unit, asked).text,
                          asb_format_quantity(limits[which].unit, allowed).text,
                          offer->policy->profile, limits[which].flag);
    return allowed;
}

int asb_fusion_limit_memory(asb_offer *offer, double mebibytes, asb_job *job, asb_error *err)
{
    const uint64_t allowed = offer->policy->memory_bytes;
    if (mebibytes <= 0 || allowed == 0)
        return 0;
    const uint64_t asked = (uint64_t)(ASB_MIN(mebibytes, (double)ASB_GIB) * (double)ASB_MIB);
    if (asb_fusion_lower(offer, ASB_OFFER_MEMORY, asked, allowed) < allowed)
        asb_strv_printf(&job->limits, "memory=%" PRIu64, asked);
    return job->limits.failed ? asb_no_memory(err) : 0;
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

int asb_fusion_add_files(asb_job *job, json_t *files, json_t *fetch_files, asb_error *err)
{
    const char *name;
    json_t *content;
    json_object_foreach(files, name, content) {
        int r = add_file(job, name, content, err);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < json_array_size(fetch_files); i++) {
        int r = asb_job_add_file_out(job, json_string_value(json_array_get(fetch_files, i)), err);
        if (r < 0)
            return r;
    }
    return 0;
}

json_t *asb_fusion_describe_files(const asb_result *result)
{
    json_t *files = json_object();
    const char *name;
    const void *data;
    size_t size;
    for (size_t i = 0; result && asb_result_file(result, i, &name, &data, &size); i++)
        json_object_set_new(files, name, asb_json_base64(data, size));
    return files;
}

const char *asb_fusion_status(const asb_result *result)
{
    if (result->status == ASB_STATUS_ERROR)
        return "SandboxError";
    return result->status == ASB_STATUS_OK && !result->output_truncated ? "Success" : "Failed";
}

json_t *asb_fusion_message(const asb_result *result)
{
    if (result->error)
        return asb_json_text(result->error);
    return asb_json_text(result->hints.count > 0 ? result->hints.items[0] : "");
}

json_t *asb_fusion_describe_step(const asb_result *result)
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

bool asb_fusion_take_turn(asb_server *server, asb_request *request, uint64_t patience_ms)
{
    const asb_gate_terms terms = {
        .most_queued = server->config->fusion_queue,
        .deadline_ns = asb_deadline_ns((int64_t)patience_ms),
    };
    return asb_server_take_turn(server, request, terms);
}
