/* Opening a sandbox: from a spec to a guest that is ready. */
#include <sys/random.h>

#include "base/path.h"
#include "base/text.h"
#include "core/filter/filter.h"
#include "core/plan/root.h"
#include "sandbox/handle.h"
#include "sandbox/ports.h"

/* The operator has put a folder of their own there, and what is written goes to the host. */
static bool is_unbounded(const asb_policy *policy, const char *folder)
{
    for (size_t i = 0; folder && i < policy->mount_count; i++)
        if (!policy->mounts[i].overlay && asb_path_within(folder, policy->mounts[i].target))
            return true;
    return false;
}

static void note_covered_folders(const asb_policy *policy, asb_link *link)
{
    const char **by = link->enforced.by;
    if (by[ASB_P_WORKSPACE] && !link->workdir && is_unbounded(policy, policy->workdir))
        by[ASB_P_WORKSPACE] = "none";
    if (by[ASB_P_TMP] && !link->workdir && is_unbounded(policy, "/tmp"))
        by[ASB_P_TMP] = "none";
}

/* Fails closed: every protection that was asked for has a mechanism, or a stated excuse. */
static int check_enforced(const asb_spec *spec, asb_link *link, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    const asb_protections wanted = asb_policy_protections(policy);
    note_covered_folders(policy, link);
    for (asb_protection p = 0; p < ASB_P_COUNT; p++) {
        if (!(wanted & ASB_BIT(p)) || link->enforced.by[p])
            continue;
        link->enforced.by[p] = "none";
        if (spec->backend->never & ASB_BIT(p))
            continue;
        if (!policy->best_effort)
            return asb_refuse(err, -ENOTSUP,
                              "see `agent-sandbox doctor`, or accept the gap with --best-effort",
                              "the %s back end cannot enforce '%s' as asked on this host",
                              spec->backend->name, asb_protection_name(p));
        asb_policy_notify(policy, "warning: '%s' is not enforced", asb_protection_name(p));
    }
    return 0;
}

static int write_hello(asb_sandbox *sandbox, asb_error *err)
{
    asb_link *link = &sandbox->link;
    asb_setup *setup = &link->setup;
    asb_seal *seal = &sandbox->session.seal;
    int r = asb_filter_compose(link->filter_parts, &sandbox->policy->allow_syscalls, &setup->filter,
                               err);
    if (r < 0)
        return r;
    setup->workdir = asb_sandbox_workdir(sandbox);
    setup->lifetime_ms = sandbox->order.lifetime_ms;
    setup->silence_ms = sandbox->session.remote ? ASB_PATIENCE_MS : 0;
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
    session->cancel_fd = sandbox->order.cancel_fd;
    session->remote = asb_backend_has(sandbox->order.spec->backend, ASB_BACKEND_REMOTE);
    session->slack_ns = (session->remote ? 15 : 5) * ASB_SECOND;
    int r = write_hello(sandbox, err);
    if (r < 0)
        return r;
    r = asb_session_greet(session, &link->preamble, asb_deadline_ns((int64_t)link->start_ms));
    asb_buf_free(&link->preamble);
    if (r < 0)
        return asb_sandbox_explain(sandbox, -EPIPE, err);
    session->cancel_fd = sandbox->order.cancel_fd = -1; /* it was lent for the start alone */
    session->ends_ns = asb_deadline_ns((int64_t)sandbox->order.lifetime_ms) + session->slack_ns;
    r = asb_tunnels_serve(sandbox->tunnels, session, err);
    if (r < 0)
        return r;
    if (sandbox->order.one_shot && !session->remote && !sandbox->tunnels &&
        sandbox->policy->publish.count == 0)
        return 0;
    r = asb_session_start_thread(session);
    return r < 0 ? asb_fail_errno(err, r, "cannot start a thread for the sandbox") : 0;
}

static int build_walls(asb_sandbox *sandbox, asb_error *err)
{
    const asb_spec *spec = sandbox->order.spec;
    asb_link *link = &sandbox->link;
    int r = spec->backend->open(&sandbox->order, link, err);
    sandbox->session.stream_fd = link->stream_fd;
    if (r < 0)
        return r;
    r = check_enforced(spec, link, err);
    if (r < 0)
        return r;
    if (spec->policy->allow_hosts.count == 0 && spec->policy->gateways.count == 0)
        return 0;
    return asb_tunnels_new(&sandbox->order, link, sandbox->audit, &sandbox->tunnels, err);
}

/* Ends the session and has the back end destroy everything. */
static void disconnect(asb_sandbox *sandbox)
{
    const asb_order *order = &sandbox->order;
    asb_link *link = &sandbox->link;
    asb_error why;
    asb_error_set(&why, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "the sandbox was closed");
    asb_session_stop(&sandbox->session, &why);
    pthread_mutex_lock(&sandbox->lock);
    asb_ports_free(ASB_TAKE(sandbox->ports, NULL));
    if (sandbox->tunnels)
        asb_tunnels_free(ASB_TAKE(sandbox->tunnels, NULL));
    if (order->spec && !sandbox->holder)
        order->spec->backend->close(order, link, sandbox->session.ready && !sandbox->session.lost);
    asb_closep(&link->stream_fd);
    sandbox->closed = true;
    pthread_mutex_unlock(&sandbox->lock);
}

/* Releases what asb_sandbox_connect() made, once it is disconnected. */
static void forget_walls(asb_sandbox *sandbox)
{
    asb_session_destroy(&sandbox->session);
    asb_link_free(&sandbox->link);
    asb_spec_release(ASB_TAKE(sandbox->order.spec, NULL));
    sandbox->policy = NULL;
}

static void take_order(asb_sandbox *sandbox, const asb_spec *spec, const asb_open_options *options)
{
    asb_order *order = &sandbox->order;
    order->spec = asb_spec_hold(spec);
    order->one_shot = options->one_shot;
    order->lifetime_ms = options->lifetime_ms ? options->lifetime_ms : spec->policy->lifetime_ms;
    order->cancel_fd = options->cancel_fd;
    sandbox->policy = spec->policy;
    order->plan_flags = options->plan_flags;

    asb_link_init(spec->policy, &sandbox->link);
    sandbox->link.setup.first_cpu = options->first_cpu;
    if (options->one_shot)
        sandbox->link.setup.flags |= ASB_SETUP_ONE_SHOT;
}

int asb_sandbox_connect(asb_sandbox *sandbox, const asb_spec *spec, const asb_open_options *options,
                        asb_error *err)
{
    take_order(sandbox, spec, options);
    int r = build_walls(sandbox, err);
    if (r == 0)
        r = greet(sandbox, err);
    if (r == 0)
        return 0;

    disconnect(sandbox);
    forget_walls(sandbox);
    asb_session_init(&sandbox->session);
    sandbox->closed = sandbox->examined = false;
    return r;
}

int asb_sandbox_announce(asb_sandbox *sandbox, asb_error *err)
{
    int r = asb_audit_opened(sandbox->audit, sandbox->order.spec, &sandbox->link.enforced, err);
    if (r < 0)
        return r;
    return asb_ports_publish(sandbox, err);
}

void asb_sandbox_release(asb_sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    bool last = --sandbox->references == 0;
    pthread_mutex_unlock(&sandbox->lock);
    if (!last)
        return;
    forget_walls(sandbox);
    json_decref(sandbox->applied);
    free(sandbox->holder);
    asb_buf_free(&sandbox->description);
    pthread_mutex_destroy(&sandbox->reading_lock);
    pthread_mutex_destroy(&sandbox->lock);
    free(sandbox);
}

void asb_sandbox_abandon(asb_sandbox *sandbox, const asb_error *failure)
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
        asb_sandbox_abandon(sandbox, NULL);
}

int asb_sandbox_new(const asb_policy *policy, asb_sandbox **ret, asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox)
        return asb_no_memory(err);
    *sandbox = (asb_sandbox){
        .link.stream_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .references = 1,
        .reading_lock = PTHREAD_MUTEX_INITIALIZER,
        .opened_ns = asb_calendar_ns(),
    };
    asb_session_init(&sandbox->session);

    int r = asb_random_hex(sandbox->order.id, sizeof sandbox->order.id);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot name the sandbox");
    if (policy->audit_log) {
        r = asb_audit_open(policy, sandbox->order.id, &sandbox->audit, err);
        if (r < 0)
            return r;
    }
    *ret = ASB_TAKE(sandbox, NULL);
    return 0;
}

int asb_sandbox_open_spec(const asb_spec *spec, const asb_open_options *options, asb_sandbox **ret,
                          asb_error *err)
{
    asb_sandbox *sandbox = NULL;
    asb_error failure = { 0 };
    /* Again for each open: an earlier sandbox of this spec may have left links in its mounts. */
    int r = asb_policy_check(spec->policy, err);
    if (r == 0)
        r = asb_mounts_check_nesting(spec->policy, err);
    if (r == 0)
        r = asb_sandbox_new(spec->policy, &sandbox, err);
    if (r < 0)
        return r;

    r = asb_sandbox_connect(sandbox, spec, options, &failure);
    if (r == 0)
        r = asb_sandbox_announce(sandbox, &failure);
    if (r < 0) {
        asb_sandbox_abandon(sandbox, &failure);
        return asb_error_copy(err, &failure);
    }
    *ret = sandbox;
    return 0;
}
