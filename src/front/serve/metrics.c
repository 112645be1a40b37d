/* Keeps the record that GET /metrics and GET /v1/runs show. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/json_document.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"

#define PREFIX "agent_sandbox_"

enum { LONGEST_ID = 64 };

static const double bucket_ends_s[ASB_DURATION_BUCKETS] = {
    0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30,
};

static double seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / (double)ASB_SECOND;
}

/* A job's id is any JSON of any length; this is the start of it as text. */
static json_t *short_id(const char *id_json)
{
    json_auto_t *id = id_json && *id_json == '"' ? asb_json_load(id_json, strlen(id_json)) : NULL;
    const char *text = json_string_value(id) ?: id_json ?: "";
    return asb_json_bytes(text, strnlen(text, LONGEST_ID));
}

static json_t *summarise(const asb_result *result)
{
    return json_pack("{so,ss,ss,si,sf,sI,so}", "id", short_id(result->id_json), "profile",
                     result->profile, "status", asb_status_name(result->status), "exit_code",
                     result->exit_code, "duration_s", seconds(result->duration_ns),
                     "peak_memory_bytes", (json_int_t)result->peak_memory_bytes, "finished_at",
                     asb_json_time(asb_calendar_ms()));
}

void asb_metrics_add_answer(asb_metrics *metrics, unsigned status)
{
    ASB_LOCK(&metrics->lock);
    metrics->answers[status % ASB_HTTP_STATUSES]++;
}

void asb_metrics_add_run(asb_metrics *metrics, size_t offer_index, const asb_result *result)
{
    json_t *summary = summarise(result);
    ASB_LOCK(&metrics->lock);
    json_t **slot = &metrics->recent[metrics->run_count++ % ASB_RECENT_RUNS];
    json_decref(*slot);
    *slot = summary;
    metrics->runs[offer_index][result->status]++;
    metrics->warm_count += asb_result_is_warm(result);
    metrics->duration_sum_ns += result->duration_ns;
    for (size_t i = 0; i < ASB_DURATION_BUCKETS; i++)
        metrics->at_most[i] += seconds(result->duration_ns) <= bucket_ends_s[i];
}

void asb_metrics_free(asb_metrics *metrics)
{
    for (size_t i = 0; i < ASB_RECENT_RUNS; i++)
        json_decref(metrics->recent[i]);
}

void asb_serve_runs(asb_server *server, asb_request *request)
{
    asb_metrics *metrics = &server->metrics;
    json_t *runs = json_array();
    ASB_LOCK(&metrics->lock);
    for (uint64_t age = 1; age <= ASB_MIN(metrics->run_count, ASB_RECENT_RUNS); age++)
        json_array_append(runs, metrics->recent[(metrics->run_count - age) % ASB_RECENT_RUNS]);
    asb_reply_json(request, MHD_HTTP_OK, json_pack("{so}", "runs", runs));
}

static void add_family(asb_buf *out, const char *name, const char *type, const char *help)
{
    asb_buf_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void add_single(asb_buf *out, const char *name, const char *type, uint64_t value,
                       const char *help)
{
    add_family(out, name, type, help);
    asb_buf_printf(out, PREFIX "%s %" PRIu64 "\n", name, value);
}

static void add_label_value(asb_buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            asb_buf_add_str(out, "\\");
        asb_buf_add(out, *text == '\n' ? "n" : text, 1);
    }
}

static void add_gauges(asb_buf *out, asb_server *server)
{
    const asb_gate_load runs = asb_gate_get_load(&server->gate);
    const asb_http_load http = asb_http_get_load(server->http);
    add_single(out, "runs_active", "gauge", runs.active, "One-shot runs in progress.");
    add_single(out, "runs_queued", "gauge", runs.queued, "One-shot runs that wait for a turn.");
    add_single(out, "runs_capacity", "gauge", server->config->jobs, "The most runs at once.");
    add_single(out, "sandboxes_open", "gauge", asb_boxes_count(&server->boxes), "Open sandboxes.");
    add_single(out, "connections", "gauge", http.connections, "Open connections.");
    add_single(out, "body_bytes", "gauge", http.body_bytes, "Memory set aside for request bodies.");
}

static void add_run_counts(asb_buf *out, const asb_server *server)
{
    add_family(out, "runs_total", "counter", "Finished one-shot runs.");
    for (size_t i = 0; i < server->offer_count; i++) {
        for (asb_status status = ASB_STATUS_OK; status <= ASB_STATUS_ERROR; status++) {
            asb_buf_add_str(out, PREFIX "runs_total{profile=\"");
            add_label_value(out, server->offers[i].policy->profile);
            asb_buf_printf(out, "\",status=\"%s\"} %" PRIu64 "\n", asb_status_name(status),
                           server->metrics.runs[i][status]);
        }
    }
    add_single(out, "warm_runs_total", "counter", server->metrics.warm_count,
               "Runs that started warm.");
}

static void add_durations(asb_buf *out, const asb_metrics *metrics)
{
    add_family(out, "run_seconds", "histogram", "The time of a run, without its wait for a turn.");
    for (size_t i = 0; i < ASB_DURATION_BUCKETS; i++)
        asb_buf_printf(out, PREFIX "run_seconds_bucket{le=\"%g\"} %" PRIu64 "\n", bucket_ends_s[i],
                       metrics->at_most[i]);
    asb_buf_printf(out, PREFIX "run_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", metrics->run_count);
    asb_buf_printf(out, PREFIX "run_seconds_sum %.6f\n", seconds(metrics->duration_sum_ns));
    asb_buf_printf(out, PREFIX "run_seconds_count %" PRIu64 "\n", metrics->run_count);
}

static void add_answer_counts(asb_buf *out, const asb_metrics *metrics)
{
    add_family(out, "http_responses_total", "counter", "Answers by HTTP status.");
    for (unsigned status = 0; status < ASB_HTTP_STATUSES; status++)
        if (metrics->answers[status])
            asb_buf_printf(out, PREFIX "http_responses_total{code=\"%u\"} %" PRIu64 "\n", status,
                           metrics->answers[status]);
}

void asb_serve_metrics(asb_server *server, asb_request *request)
{
    asb_buf out = { 0 };
    add_gauges(&out, server);
    ASB_LOCK(&server->metrics.lock);
    add_run_counts(&out, server);
    add_durations(&out, &server->metrics);
    add_answer_counts(&out, &server->metrics);
    asb_reply_buf(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &out);
}
