/* POST /v1/run, and GET /v1/profiles, which says what it takes. */
#include "front/serve/run.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "core/policy/limit_keys.h"
#include "front/serve/routes.h"
#include "provision/failure.h"
#include "sandbox/language/language.h"

/* Each case's output is held until the last has run. */
enum { MOST_CASES = 1000 };

enum { FILE_PIECE_BYTES = 768 << 10 };

static const asb_stream_format json_lines = { "application/x-ndjson", "\n", 1 };

/* A sandbox that could not start is a result too, as it is in `batch`. */
static asb_result *failed_result(const asb_offer *offer, const asb_job *job, const asb_error *error)
{
    asb_result *result = asb_result_of_failure(offer->policy, job, error);
    if (result)
        result->backend = offer->backend;
    return result;
}

static void reply_cancelled(asb_request *request)
{
    /* A client that left reads nothing, so this is for those that the drain cut short. */
    asb_reply_problem(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "the run was ended because the server is shutting down or the client left");
}

bool asb_server_take_turn(asb_server *server, asb_request *request, asb_gate_terms terms)
{
    const int status = asb_gate_enter(&server->gate, request->gone_fd, terms);
    if (status == -ECANCELED)
        reply_cancelled(request);
    else if (status == -ETIMEDOUT)
        asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                          "the server's --jobs stayed full for too long; try again shortly");
    else if (status < 0)
        asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                          "the server's --jobs and --queue are full; try again shortly");
    return status == 0;
}

static bool is_shortage(int code)
{
    return code == -EMFILE || code == -ENFILE || code == -EAGAIN || code == -ENOMEM;
}

bool asb_server_refuse_failure(asb_request *request, const asb_error *error)
{
    if (error->kind == ASB_ERROR_CANCELLED)
        reply_cancelled(request);
    else if (error->kind == ASB_ERROR_USAGE)
        asb_reply_error(request, MHD_HTTP_BAD_REQUEST, error);
    else if (request->dialect == ASB_DIALECT_FUSION && is_shortage(error->code))
        asb_reply_error(request, MHD_HTTP_SERVICE_UNAVAILABLE, error); /* a result would score 0 */
    return request->status != 0;
}

asb_result *asb_server_use_turn(asb_server *server, asb_request *request, const asb_offer *offer,
                                asb_job *job)
{
    asb_error error;
    asb_result *result = NULL;
    asb_job_set_cancel_fd(job, request->gone_fd);
    const int status = asb_runner_run(offer->runner, NULL, job, &result, &error);
    asb_gate_leave(&server->gate);

    if (status < 0 && asb_server_refuse_failure(request, &error))
        return NULL;
    if (status < 0)
        result = failed_result(offer, job, &error);
    if (result)
        asb_metrics_add_run(&server->metrics, (size_t)(offer - server->offers), result);
    else
        asb_reply_no_memory(request);
    return result;
}

static bool take_turn_for(asb_server *server, asb_request *request, const asb_offer *offer,
                          const asb_job *job)
{
    asb_error error;
    /* The runner checks the limits too, but a job that will be refused should not queue first. */
    ASB_AUTO_POLICY asb_policy *narrowed = NULL;
    if (asb_job_narrow_policy(job, offer->policy, &narrowed, &error) < 0) {
        asb_reply_error(request, MHD_HTTP_BAD_REQUEST, &error);
        return false;
    }
    const asb_gate_terms terms = { server->config->queue, ASB_NEVER };
    return asb_server_take_turn(server, request, terms);
}

/* A run whose answer is JSON Lines: its output as it comes, its files in pieces, its result. */
typedef struct {
    asb_server *server;
    const asb_offer *offer;
    asb_job *job;
    int stream_fd;
} streamed_run;

/* In base64, because a piece may end within a character. */
static void send_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    const streamed_run *run = userdata;
    const char *key = stream == ASB_STDERR ? "stderr_base64" : "stdout_base64";
    asb_stream_line(run->stream_fd, json_pack("{so}", key, asb_json_base64(data, size)));
}

/* Sends a file and empties it in the result. As one JSON string it could be six times its size. */
static void send_file(int stream_fd, asb_result_entry *file)
{
    char escaped[PATH_MAX];
    const char *name = file->name;
    if (!asb_utf8_valid(name, strlen(name)))
        name = asb_escape(escaped, sizeof escaped, name, strlen(name));
    for (size_t at = 0; at < file->data.size; at += FILE_PIECE_BYTES) {
        const size_t size = ASB_MIN(file->data.size - at, (size_t)FILE_PIECE_BYTES);
        asb_stream_line(stream_fd, json_pack("{ss,so}", "file", name, "base64",
                                             asb_json_base64(file->data.data + at, size)));
    }
    asb_buf_truncate(&file->data, 0);
}

static void send_result(int stream_fd, asb_result *result)
{
    for (size_t i = 0; i < result->file_count; i++)
        send_file(stream_fd, &result->files[i]);
    ASB_AUTO_FREE char *text = asb_result_to_json(result);
    ASB_AUTO_BUF asb_buf line = { .failed = !text };
    asb_buf_printf(&line, "{\"result\": %s}\n", text ?: "");
    if (!line.failed)
        (void)asb_write_all(stream_fd, line.data, line.size);
}

static void run_streamed(void *userdata)
{
    ASB_AUTO_FREE streamed_run *run = userdata;
    ASB_AUTO_CLOSE int stream_fd = run->stream_fd;
    ASB_AUTO_JOB asb_job *job = run->job;
    asb_job_set_cancel_fd(job, stream_fd);
    /* A graded job's runs have their output in the result, each apart from the others. */
    if (!asb_job_is_graded(job))
        asb_job_on_output(job, send_output, run);
    job->stream_capped = true;
    job->output_private = true;

    asb_error error;
    ASB_AUTO_RESULT asb_result *result = NULL;
    const int status = asb_runner_run(run->offer->runner, NULL, job, &result, &error);
    asb_gate_leave(&run->server->gate);
    if (status < 0 && error.kind != ASB_ERROR_CANCELLED)
        result = failed_result(run->offer, job, &error);
    if (!result)
        return;
    asb_metrics_add_run(&run->server->metrics, (size_t)(run->offer - run->server->offers), result);
    send_result(stream_fd, result);
}

/* With a turn in hand. The run takes the job and the turn, unless this fails. */
static bool start_streamed(asb_server *server, asb_request *request, const asb_offer *offer,
                           asb_job *job)
{
    ASB_AUTO_FREE streamed_run *run = malloc(sizeof *run);
    ASB_AUTO_CLOSE int stream_fd = asb_reply_stream(request, &json_lines);
    if (!run || stream_fd < 0)
        return false;
    *run = (streamed_run){ server, offer, job, stream_fd };
    request->body_copied = true;
    if (asb_tasks_start(&server->tasks, run_streamed, run) < 0)
        return false;
    ASB_TAKE(run, NULL);
    ASB_TAKE(stream_fd, -1);
    return true;
}

static void answer_in_lines(asb_server *server, asb_request *request, const asb_offer *offer,
                            asb_job *job)
{
    if (start_streamed(server, request, offer, job))
        return;
    asb_job_free(job);
    asb_gate_leave(&server->gate);
    asb_reply_no_memory(request);
}

static int read_job(const asb_value *body, asb_job **ret, asb_error *err)
{
    ASB_AUTO_JOB asb_job *job = NULL;
    int status = asb_job_from_value(body, &job, err);
    if (status < 0)
        return status;
    /* Ignoring "mounts" or "network" would let a client believe that it had been obeyed. */
    if (job->unknown_keys.count > 0)
        return asb_usage(err, "see /openapi.json; only the server's operator sets the policy",
                         "a job has no key '%s'", job->unknown_keys.items[0]);
    if (job->case_count > MOST_CASES)
        return asb_usage(err, "split the job", "a job may have at most %d cases", MOST_CASES);
    *ret = ASB_TAKE(job, NULL);
    return 0;
}

void asb_serve_run(asb_server *server, asb_request *request)
{
    asb_error error;
    ASB_AUTO_JOB asb_job *job = NULL;
    ASB_AUTO_DOCUMENT asb_document document = { 0 };
    if (!asb_request_document(request, &document))
        return;
    if (read_job(document.root, &job, &error) < 0) {
        asb_reply_error(request, MHD_HTTP_BAD_REQUEST, &error);
        return;
    }
    asb_document_free(&document); /* the job may wait long */
    const asb_offer *offer = asb_server_choose_offer(server, request, job->profile);
    if (!offer || !take_turn_for(server, request, offer, job))
        return;
    if (asb_streq(asb_request_header(request, "Accept") ?: "", json_lines.type)) {
        answer_in_lines(server, request, offer, ASB_TAKE(job, NULL));
        return;
    }
    ASB_AUTO_RESULT asb_result *result = asb_server_use_turn(server, request, offer, job);
    if (!result)
        return;
    ASB_AUTO_FREE char *text = asb_result_to_json(result);
    asb_buf body = { .failed = !text };
    asb_buf_add_str(&body, text ?: "");
    asb_buf_add_str(&body, "\n");
    asb_reply_buf(request, MHD_HTTP_OK, "application/json", &body);
}

static json_t *describe_offer(const asb_offer *offer)
{
    const asb_policy *policy = offer->policy;
    json_t *limits = asb_limits_json(policy, false);
    if (policy->cpu_time_ms > 0)
        json_object_set_new(limits, "cpu_seconds", json_real((double)policy->cpu_time_ms / 1000));
    return json_pack("{ss,ss,so}", "name", policy->profile, "backend", offer->backend, "limits",
                     limits);
}

void asb_serve_profiles(asb_server *server, asb_request *request)
{
    json_t *profiles = json_array();
    for (size_t i = 0; i < server->offer_count; i++)
        json_array_append_new(profiles, describe_offer(&server->offers[i]));
    json_t *languages = asb_language_names_json(server->offers[0].policy);
    const asb_serve_config *config = server->config;
    asb_reply_json(request, MHD_HTTP_OK,
                   json_pack("{so,so,sI,sI,sI,sb}", "profiles", profiles, "languages", languages,
                             "jobs", (json_int_t)config->jobs, "queue", (json_int_t)config->queue,
                             "max_body_bytes", (json_int_t)config->max_body_bytes, "chaos_allowed",
                             config->allow_chaos));
}
