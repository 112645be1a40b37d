/* E2B's metrics of one sandbox. Each call takes a sample, and answers with those in its range. */
#include "front/serve/e2b/terms.h"
#include "front/serve/e2b/usage.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"

enum { MOST_SAMPLES = 256 };

static json_int_t number_of(const json_t *sample, const char *key)
{
    return json_integer_value(json_object_get(sample, key));
}

/* With the box locked. Its CPU use is the mean since the sample before. */
static void add_sample(asb_box *box, const asb_usage_now *usage)
{
    const asb_policy *policy = asb_sandbox_policy(box->sandbox);
    const size_t count = json_array_size(box->samples);
    const json_t *last = json_array_get(box->samples, count - 1);
    const int64_t now_ms = asb_calendar_ms();
    if (number_of(last, "timestampUnix") == now_ms / 1000)
        return;
    const int64_t span_ms = now_ms - (last ? number_of(last, "timestampMs") : box->started_ms);
    const int64_t busy_ms = (int64_t)usage->cpu_ms - number_of(last, "cpuTotalMs");
    const int64_t cpus = ASB_MAX(asb_policy_whole_cpus(policy), 1U);
    const double share = (double)ASB_MAX(busy_ms, 0) / (double)(ASB_MAX(span_ms, 1) * cpus);
    if (count == MOST_SAMPLES)
        json_array_remove(box->samples, 0);
    /* clang-format off */
    json_array_append_new(box->samples, json_pack("{so,sI,sI,sI,sI,sf,sI,sI,sI,sI,sI}",
        "timestamp", asb_json_time(now_ms),
        "timestampUnix", (json_int_t)(now_ms / 1000),
        "timestampMs", (json_int_t)now_ms,
        "cpuCount", (json_int_t)cpus,
        "cpuTotalMs", (json_int_t)usage->cpu_ms,
        "cpuUsedPct", ASB_MIN(share, 1.0) * 100,
        "memUsed", (json_int_t)usage->memory_bytes,
        "memCache", (json_int_t)usage->mapped_file_bytes,
        "memTotal", (json_int_t)policy->memory_bytes,
        "diskUsed", (json_int_t)usage->stored_bytes,
        "diskTotal", (json_int_t)policy->workspace_bytes));
    /* clang-format on */
}

void asb_e2b_metrics(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    asb_error error;
    asb_usage_now usage;
    const bool running = !box->paused;
    if (running && !asb_e2b_check_keeping(request, asb_box_backend(box), "measuring a sandbox"))
        return;
    if (running && asb_sandbox_usage(box->sandbox, &usage, &error) < 0) {
        asb_e2b_reply_refusal(request, &error);
        return;
    }
    const char *end = asb_request_query(request, "end");
    const int64_t start_s = strtoll(asb_request_query(request, "start") ?: "0", NULL, 10);
    const int64_t end_s = end ? strtoll(end, NULL, 10) : INT64_MAX;

    json_t *found = json_array();
    ASB_LOCK(&box->lock);
    if (running)
        add_sample(box, &usage);
    for (size_t i = 0; i < json_array_size(box->samples); i++) {
        json_t *sample = json_array_get(box->samples, i);
        const int64_t at_s = number_of(sample, "timestampUnix");
        if (at_s >= start_s && at_s <= end_s)
            json_array_append(found, sample);
    }
    asb_reply_json(request, MHD_HTTP_OK, found);
}
