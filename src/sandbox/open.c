/* Opening a sandbox: from a policy to a guest that is ready. */
#include <sys/random.h>

#include "base/path.h"
#include "base/text.h"
#include "core/filter/filter.h"
#include "core/plan/root.h"
#include "sandbox/handle.h"

uint64_t asb_job_wall_ms(const asb_job *job, const asb_policy *policy)
{
    if (policy->off & ASB_BIT(ASB_P_WALL) || job->timeout_ms < 0)
        return 0;
    return job->timeout_ms > 0 ? (uint64_t)job->timeout_ms : policy->timeout_ms;
}

/* A backstop only. It leaves time for files, and for a caller that is slow to take the output. */
static uint64_t one_shot_lifetime_ms(const asb_job *job, const asb_policy *policy)
{
    uint64_t wall_ms = asb_job_wall_ms(job, policy);
    return (wall_ms ? wall_ms : policy->timeout_ms) + policy->grace_ms +
           (job->on_output ? 3600000 : 300000);
}

bool asb_mount_covers(const asb_policy *policy, const char *folder)
{
    for (size_t i = 0; folder && i < policy->mount_count; i++)
        if (asb_path_within(folder, policy->mounts[i].target))
            return true;
    return false;
}

/* The operator has put a folder of their own there, and it has no size limit. */
static void note_covered_folders(asb_link *link)
{
    const char **by = link->enforced.by;
    if (by[ASB_P_WORKSPACE] && !link->workdir &&
        asb_mount_covers(link->policy, link->policy->workdir))
        by[ASB_P_WORKSPACE] = "none";
    if (by[ASB_P_TMP] && !link->workdir && asb_mount_covers(link->policy, "/tmp"))
        by[ASB_P_TMP] = "none";
}

/* Fails closed: every protection that was asked for has a mechanism, or a stated excuse. */
static int check_enforced(asb_link *link, asb_error *err)
{
    const asb_policy *policy = link->policy;
    const asb_protections wanted = asb_policy_protections(policy);
    note_covered_folders(link);
    for (asb_protection p = 0; p < ASB_P_COUNT; p++) {
        if (!(wanted & ASB_BIT(p)) || link->enforced.by[p])
            continue;
        link->enforced.by[p] = "none";
        if (link->backend->never & ASB_BIT(p))
            continue;
        if (!policy->best_effort)
            return asb_refuse(err, -ENOTSUP,
                              "see `agent-sandbox doctor`, or accept the gap with --best-effort",
                              "the %s back end cannot enforce '%s' as asked on this host",
                              link->backend->name, asb_protection_name(p));
        asb_policy_notify(policy, "warning: '%s' is not enforced", asb_protection_name(p));
    }
    return 0;
}

static int accept_connection(void *userdata, uint32_t index, asb_channel *channel)
{
    const asb_sandbox *sandbox = userdata;
    return index < sandbox->link.setup.port_count
               ? asb_tunnels_accept(sandbox->tunnels, index, channel)
               : -EPROTO;
}

static int write_hello(asb_sandbox *sandbox, asb_error *err)
{
    asb_link *link = &sandbox->link;
    asb_setup *setup = &link->setup;
    asb_seal *seal = &sandbox->session.seal;
    int r =
        asb_filter_compose(link->filter_parts, &link->policy->allow_syscalls, &setup->filter, err);
    if (r < 0)
        return r;
    setup->workdir = asb_sandbox_workdir(sandbox);
    setup->lifetime_ms = link->lifetime_ms;
    setup->silence_ms = link->backend->remote ? ASB_PATIENCE_MS : 0;
    seal->on = setup->flags & ASB_SETUP_SEAL;
    if (seal->on && getrandom(setup->key, sizeof setup->key, 0) != sizeof setup->key)
        return asb_fail_errno(err, -errno, "cannot make a key for the stream");
    memcpy(seal->key, setup->key, sizeof seal->key);
    size_t start = asb_frame_begin(&link->preamble, 0, ASB_F_HELLO);
    asb_setup_write(&link->preamble, setup);
    asb_frame_end(&link->preamble, start, NULL);
    return link->preamble.failed ? asb_no_memory(err) : 0;
}

static int greet(asb_sandbox *sandbox, asb_error *err)
{
    asb_link *link = &sandbox->link;
    asb_session *session = &sandbox->session;
    session->cancel_fd = link->cancel_fd;
    session->remote = link->backend->remote;
    session->slack_ns = (session->remote ? 15 : 5) * ASB_SECOND;
    int r = write_hello(sandbox, err);
    if (r < 0)
        return r;
    r = asb_session_greet(session, &link->preamble, asb_deadline_ns((int64_t)link->start_ms));
    asb_buf_free(&link->preamble);
    if (r < 0)
        return asb_sandbox_explain(sandbox, -EPIPE, err);
    if (!link->one_shot)
        session->cancel_fd = link->cancel_fd = -1; /* it was lent for the start alone */
    session->ends_ns = asb_deadline_ns((int64_t)link->lifetime_ms) + session->slack_ns;
    session->accept = sandbox->tunnels ? accept_connection : NULL;
    session->accept_userdata = sandbox;
    if (link->one_shot && !session->remote && !sandbox->tunnels)
        return 0;
    r = asb_session_start_thread(session);
    return r < 0 ? asb_fail_errno(err, r, "cannot start a thread for the sandbox") : 0;
}

static int connect_to(asb_sandbox *sandbox, const asb_backend *backend, asb_error *err)
{
    asb_link *link = &sandbox->link;
    const asb_policy *policy = sandbox->policy;
    link->backend = backend;
    asb_link_init(link);
    int r = backend->open(link, err);
    sandbox->session.stream_fd = link->stream_fd;
    if (r < 0 || (r = check_enforced(link, err)) < 0)
        return r;
    if (policy->allow_hosts.count > 0 || policy->gateways.count > 0)
        r = asb_tunnels_new(link, sandbox->audit, &sandbox->tunnels, err);
    return r < 0 ? r : greet(sandbox, err);
}

/* Ends the session and has the back end destroy everything. */
static void disconnect(asb_sandbox *sandbox)
{
    asb_link *link = &sandbox->link;
    asb_error why;
    asb_error_set(&why, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "the sandbox was closed");
    asb_session_stop(&sandbox->session, &why);
    pthread_mutex_lock(&sandbox->lock);
    if (sandbox->tunnels)
        asb_tunnels_free(ASB_TAKE(sandbox->tunnels, NULL));
    if (link->backend)
        link->backend->close(link, sandbox->session.ready && !sandbox->session.lost);
    asb_closep(&link->stream_fd);
    sandbox->closed = true;
    pthread_mutex_unlock(&sandbox->lock);
}

static void free_link(asb_sandbox *sandbox)
{
    asb_link *link = &sandbox->link;
    asb_session_destroy(&sandbox->session);
    asb_buf_free(&link->preamble);
    asb_setup_free(&link->setup);
    free(link->workdir);
    free(link->interpreter_path);
}

static int connect_or_fall_back(asb_sandbox *sandbox, const asb_backend *chosen, asb_error *err)
{
    const asb_link fresh = sandbox->link;
    const asb_backend *backend = chosen;
    int r = chosen ? 0 : asb_backend_choose(sandbox->policy, &backend, err);
    if (r < 0 || (r = connect_to(sandbox, backend, err)) == 0)
        return r;
    if (chosen || err->kind != ASB_ERROR_REFUSED || !asb_streq(backend->name, "native") ||
        !(backend = asb_backend_fallback(sandbox->policy)))
        return r;
    asb_policy_notify(sandbox->policy, "native was refused (%s), so this runs on %s", err->message,
                      backend->name);
    disconnect(sandbox);
    free_link(sandbox);
    asb_session_init(&sandbox->session);
    sandbox->link = fresh;
    sandbox->closed = sandbox->examined = false;
    return connect_to(sandbox, backend, err);
}

static int open_sandbox(asb_sandbox *sandbox, const asb_policy *policy, const asb_backend *backend,
                        asb_error *err)
{
    asb_link *link = &sandbox->link;
    int r = asb_policy_check(policy, err);
    if (r < 0 || (r = asb_mounts_check_nesting(policy, err)) < 0 ||
        (r = asb_policy_copy(policy, &sandbox->policy, err)) < 0)
        return r;
    if (!link->one_shot && (r = asb_policy_copy(policy, &sandbox->asked, err)) < 0)
        return r;
    link->policy = sandbox->policy;
    if ((r = asb_random_hex(link->id, sizeof link->id)) < 0)
        return asb_fail_errno(err, r, "cannot name the sandbox");
    if (policy->audit_log && (r = asb_audit_open(link->policy, link->id, &sandbox->audit, err)) < 0)
        return r;
    if ((r = asb_packages_prepare(sandbox->policy, link->cancel_fd, err)) < 0)
        return r;
    r = connect_or_fall_back(sandbox, backend, err);
    return r < 0 ? r : asb_audit_opened(sandbox->audit, link, err);
}

void asb_sandbox_release(asb_sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    bool last = --sandbox->references == 0;
    pthread_mutex_unlock(&sandbox->lock);
    if (!last)
        return;
    free_link(sandbox);
    asb_policy_free(sandbox->policy);
    asb_policy_free(sandbox->asked);
    pthread_mutex_destroy(&sandbox->lock);
    free(sandbox);
}

static void close_sandbox(asb_sandbox *sandbox, const asb_error *failure)
{
    disconnect(sandbox);
    pthread_mutex_lock(&sandbox->lock);
    asb_audit_close(ASB_TAKE(sandbox->audit, NULL), failure);
    pthread_mutex_unlock(&sandbox->lock);
    asb_sandbox_release(sandbox);
}

void asb_sandbox_close(asb_sandbox *sandbox)
{
    if (sandbox)
        close_sandbox(sandbox, NULL);
}

static int open_new(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                    int cancel_fd, asb_sandbox **ret, asb_error *err)
{
    asb_sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox)
        return asb_no_memory(err);
    *sandbox = (asb_sandbox){
        .link = { .lifetime_ms = job ? one_shot_lifetime_ms(job, policy) : policy->lifetime_ms,
                  .one_shot = job != NULL,
                  .cancel_fd = cancel_fd,
                  .context = options ? options->context : NULL,
                  .setup.first_cpu = options ? options->first_cpu : 0,
                  .stream_fd = -1 },
        .exec_flags = options ? options->exec_flags : 0,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .references = 1,
    };
    asb_session_init(&sandbox->session);
    asb_error failure = { 0 };
    if (open_sandbox(sandbox, policy, options ? options->backend : NULL, &failure) < 0) {
        close_sandbox(sandbox, &failure);
        return asb_error_copy(err, &failure);
    }
    *ret = sandbox;
    return 0;
}

int asb_sandbox_open_for(const asb_policy *policy, const asb_job *job,
                         const asb_run_options *options, asb_sandbox **ret, asb_error *err)
{
    return open_new(policy, job, options, job ? job->cancel_fd : -1, ret, err);
}

int asb_sandbox_open(const asb_policy *policy, asb_sandbox **ret, asb_error *err)
{
    return open_new(policy, NULL, NULL, -1, ret, err);
}

int asb_sandbox_open_cancellable(const asb_policy *policy, int cancel_fd, asb_sandbox **ret,
                                 asb_error *err)
{
    return open_new(policy, NULL, NULL, cancel_fd, ret, err);
}
