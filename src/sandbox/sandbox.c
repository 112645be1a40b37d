/* The state of an open sandbox: whether it lives, why it ended, and its audit trail. */
#include <endian.h>

#include "base/sha256.h"
#include "sandbox/handle.h"
#include "sandbox/named/request.h"

#define YEAR_MS (366 * UINT64_C(86400000))

const asb_spec *asb_sandbox_spec(const asb_sandbox *sandbox)
{
    return sandbox->order.spec;
}

const asb_policy *asb_sandbox_policy(const asb_sandbox *sandbox)
{
    return sandbox->policy;
}

const asb_link *asb_sandbox_link(const asb_sandbox *sandbox)
{
    return &sandbox->link;
}

asb_audit *asb_sandbox_audit(asb_sandbox *sandbox)
{
    return sandbox->audit;
}

const char *asb_sandbox_workdir(const asb_sandbox *sandbox)
{
    return sandbox->link.workdir ? sandbox->link.workdir : sandbox->policy->workdir;
}

void asb_sandbox_hold(asb_sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    sandbox->references++;
    pthread_mutex_unlock(&sandbox->lock);
}

bool asb_sandbox_alive(asb_sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->session.lock);
    bool alive = !sandbox->session.ended;
    pthread_mutex_unlock(&sandbox->session.lock);
    return alive;
}

void asb_sandbox_kill(asb_sandbox *sandbox)
{
    asb_error why;
    asb_error_set(&why, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "the sandbox was killed");
    pthread_mutex_lock(&sandbox->session.lock);
    asb_session_end(&sandbox->session, &why, false);
    pthread_mutex_unlock(&sandbox->session.lock);
}

int asb_sandbox_set_lifetime(asb_sandbox *sandbox, double seconds, asb_error *err)
{
    if (!(seconds > 0 && seconds <= (double)YEAR_MS / 1000))
        return asb_usage(err, NULL, "a lifetime must be above 0 seconds and at most a year");
    asb_session *session = &sandbox->session;
    uint64_t lifetime_ms = (uint64_t)(seconds * 1000), body = htobe64(lifetime_ms);
    if (sandbox->holder) {
        const asb_request request = { ASB_ASK_LIFETIME, .number = ASB_MAX(lifetime_ms, 1U) };
        return asb_holder_ask(sandbox->holder, &request, NULL, err);
    }
    pthread_mutex_lock(&session->lock);
    bool ended = session->ended;
    session->ends_ns = asb_deadline_ns((int64_t)lifetime_ms) + session->slack_ns;
    asb_session_send(session, 0, ASB_F_LIFETIME, &body, sizeof body);
    asb_session_wake(session);
    pthread_mutex_unlock(&session->lock);
    return ended ? asb_sandbox_explain(sandbox, -EPIPE, err) : 0;
}

uint64_t asb_job_wall_ms(const asb_job *job, const asb_policy *policy)
{
    if (policy->off & ASB_BIT(ASB_P_WALL) || job->timeout_ms < 0)
        return 0;
    return job->timeout_ms > 0 ? (uint64_t)job->timeout_ms : policy->timeout_ms;
}

static const uint64_t longest_lifetime_ms = (uint64_t)30 * 24 * 3600 * 1000;

/* A backstop only. It leaves time for files, and for a caller that is slow to take the output. */
uint64_t asb_job_lifetime_ms(const asb_job *job, const asb_policy *policy)
{
    uint64_t wall_ms = asb_job_wall_ms(job, policy);
    if (wall_ms == 0)
        wall_ms = policy->timeout_ms;
    if (wall_ms == 0) /* --timeout none */
        return longest_lifetime_ms;
    return wall_ms + policy->grace_ms + (job->on_output ? policy->lifetime_ms : 300000);
}

int asb_sandbox_bind(asb_sandbox *sandbox, const asb_job *job, asb_error *err)
{
    asb_session *session = &sandbox->session;
    const uint64_t lifetime_ms = ASB_MIN(asb_job_lifetime_ms(job, sandbox->policy), YEAR_MS);
    pthread_mutex_lock(&session->lock);
    session->cancel_fd = job->cancel_fd;
    bool ends_too_soon = session->ends_ns < asb_deadline_ns((int64_t)lifetime_ms);
    asb_session_wake(session);
    pthread_mutex_unlock(&session->lock);
    return ends_too_soon ? asb_sandbox_set_lifetime(sandbox, (double)lifetime_ms / 1000, err) : 0;
}

/* A guest that misses a deadline or breaks the protocol is ended, whichever client found it out. */
static void end_if_untrue(const asb_sandbox *sandbox)
{
    const asb_session *session = &sandbox->session;
    if (session->lost && (session->failure.code == -ETIMEDOUT || session->failure.code == -EPROTO))
        asb_holder_ask(sandbox->holder, &(asb_request){ ASB_ASK_CLOSE }, NULL, NULL);
}

asb_autopsy asb_sandbox_autopsy(asb_sandbox *sandbox)
{
    asb_session *session = &sandbox->session;
    pthread_mutex_lock(&session->lock);
    asb_session_lose(session, -ETIMEDOUT, "the sandbox stopped answering");
    pthread_mutex_unlock(&session->lock);

    pthread_mutex_lock(&sandbox->lock);
    if (!ASB_TAKE(sandbox->examined, true)) {
        sandbox->autopsy = (asb_autopsy){ .error = session->failure };
        const asb_backend *backend = sandbox->order.spec->backend;
        if (sandbox->holder)
            end_if_untrue(sandbox);
        else if (session->lost && !sandbox->closed && backend->autopsy)
            backend->autopsy(&sandbox->order, &sandbox->link, &sandbox->autopsy);
        if (session->lost && session->ready)
            sandbox->autopsy.error.kind = ASB_ERROR_CLOSED;
    }
    asb_autopsy report = sandbox->autopsy;
    pthread_mutex_unlock(&sandbox->lock);
    return report;
}

int asb_sandbox_explain(asb_sandbox *sandbox, int code, asb_error *err)
{
    if (code == -ENOMEM)
        return asb_no_memory(err);
    if (code == -E2BIG)
        return asb_usage(err, "pass large data as a file or on stdin",
                         "the arguments and variables take more than 1 MiB");
    const asb_autopsy report = asb_sandbox_autopsy(sandbox);
    return asb_error_copy(err, &report.error);
}

int asb_sandbox_log_command(asb_sandbox *sandbox, const asb_job *job, const asb_strv *argv,
                            asb_error *err)
{
    pthread_mutex_lock(&sandbox->lock);
    int r = asb_audit_command(sandbox->audit, job, argv, err);
    pthread_mutex_unlock(&sandbox->lock);
    return r;
}

int asb_sandbox_log_hashed_file(asb_sandbox *sandbox, bool inward, const char *name, uint64_t size,
                                const char *sha256, asb_error *err)
{
    pthread_mutex_lock(&sandbox->lock);
    int r = asb_audit_file(sandbox->audit, inward, name, size, sha256, err);
    pthread_mutex_unlock(&sandbox->lock);
    return r;
}

int asb_sandbox_log_file(asb_sandbox *sandbox, bool inward, const char *name, const void *data,
                         size_t size, asb_error *err)
{
    char hash[ASB_SHA256_HEX];
    if (!sandbox->policy->audit_log)
        return 0;
    return asb_sandbox_log_hashed_file(sandbox, inward, name, size,
                                       asb_sha256_hex(hash, data, size), err);
}

/* A named sandbox's proxy is in its holder. */
static void ask_holder_of_network(const asb_sandbox *sandbox, asb_result *result)
{
    const asb_policy *policy = sandbox->policy;
    ASB_AUTO_BUF asb_buf answer = { 0 };
    if (policy->allow_hosts.count == 0 && policy->gateways.count == 0)
        return;
    if (asb_holder_ask(sandbox->holder, &(asb_request){ ASB_ASK_NETWORK }, &answer, NULL) < 0)
        return;
    asb_reader in = asb_answer_reader(&answer);
    result->hits |= asb_get_u32(&in);
    asb_get_strv(&in, &result->hints);
}

void asb_sandbox_report_network(asb_sandbox *sandbox, asb_result *result)
{
    if (sandbox->holder)
        ask_holder_of_network(sandbox, result);
    pthread_mutex_lock(&sandbox->lock);
    if (sandbox->tunnels)
        asb_tunnels_report(sandbox->tunnels, result);
    pthread_mutex_unlock(&sandbox->lock);
}

void asb_sandbox_conclude(asb_sandbox *sandbox, asb_result *result)
{
    asb_error error;
    if (sandbox->holder)
        asb_result_own_enforced(result);
    asb_sandbox_report_network(sandbox, result);
    pthread_mutex_lock(&sandbox->lock);
    if (asb_audit_result(sandbox->audit, result, &error) < 0)
        asb_result_set_error(result, &error);
    pthread_mutex_unlock(&sandbox->lock);
}
