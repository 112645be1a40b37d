/* POST /v1/run, and GET /v1/profiles, which says what it takes. */
#include "front/serve/run.h"

#include "base/clock.h"
#include "core/policy/limit_keys.h"
#include "front/serve/routes.h"
#include "provision/failure.h"
#include "sandbox/language/language.h"

/* Each case's output is held until the last has run. */
enum { MOST_CASES = 1000 };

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

static asb_result *run_job(asb_server *server, asb_request *request, const asb_offer *offer,
                           asb_job *job)
{
    asb_error error;
    /* The runner checks the limits too, but a job that will be refused should not queue first. */
    ASB_AUTO_POLICY asb_policy *narrowed = NULL;
    if (asb_job_narrow_policy(job, offer->policy, &narrowed, &error) < 0) {
        asb_reply_error(request, MHD_HTTP_BAD_REQUEST, &error);
        return NULL;
    }
    const asb_gate_terms terms = { server->config->queue, ASB_NEVER };
    if (!asb_server_take_turn(server, request, terms))
        return NULL;
    return asb_server_use_turn(server, request, offer, job);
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
    ASB_AUTO_RESULT asb_result *result = offer ? run_job(server, request, offer, job) : NULL;
    if (!result)
        return;
    ASB_AUTO_FREE char *text = asb_result_to_json(result);
    asb_buf body = { .failed = !text };
    asb_buf_add_str(&body, text ?: "");
    asb_buf_add_str(&body, "\n");
    asb_reply_buf(request, MHD_HTTP_OK, "application/json", &body);
}

void asb_serve_profiles(asb_server *server, asb_request *request)
{
    json_t *profiles = json_array();
    for (const asb_offer *offer = server->offers; offer < server->offers + server->offer_count;
         offer++)
        json_array_append_new(profiles, json_pack("{ss,ss,so}", "name", offer->policy->profile,
                                                  "backend", offer->backend, "limits",
                                                  asb_limits_json(offer->policy, false)));
    json_t *languages = asb_language_names_json(server->offers[0].policy);
    const asb_serve_config *config = server->config;
    asb_reply_json(request, MHD_HTTP_OK,
                   json_pack("{so,so,sI,sI,sb}", "profiles", profiles, "languages", languages,
                             "jobs", (json_int_t)config->jobs, "queue", (json_int_t)config->queue,
                             "chaos_allowed", config->allow_chaos));
}
