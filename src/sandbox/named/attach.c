/*
 * A client's handle to a named sandbox. Its session's stream leads to the holder and not to the
 * guest, and the holder relays the same frames, so every call on it is the ordinary one.
 */
#include <stdio.h>

#include "agent_sandbox/named.h"
#include "sandbox/handle.h"
#include "sandbox/named/description.h"
#include "sandbox/named/request.h"

static int take_description(asb_sandbox *sandbox, asb_error *err)
{
    asb_reader in = asb_answer_reader(&sandbox->description);
    asb_description told = { 0 };

    int r = asb_description_read(&in, &told, &sandbox->link);
    if (r < 0) {
        asb_policy_free(told.policy);
        return asb_fail(err, r, "close it, and open it again",
                        "the sandbox '%s' was opened by another build of agent-sandbox",
                        sandbox->holder->name);
    }
    snprintf(sandbox->holder->id, sizeof sandbox->holder->id, "%s", told.id);
    r = asb_spec_new(told.backend, told.policy, &sandbox->order.spec, err);
    if (r < 0)
        return r;
    sandbox->policy = sandbox->order.spec->policy;
    return 0;
}

/* It has no end of its own: the holder keeps the lifetime, which another client may change. */
static int start_session(asb_sandbox *sandbox, asb_error *err)
{
    asb_session *session = &sandbox->session;
    session->stream_fd = sandbox->link.stream_fd;
    session->ready = true;
    session->slack_ns = 15 * ASB_SECOND;
    int r = asb_session_start_thread(session);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start a thread for the sandbox");
    return 0;
}

int asb_sandbox_attach(const char *name, asb_sandbox **ret, asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;

    /* The handle gets an id of its own, so two clients' temporary files have different names. */
    int r = asb_sandbox_new(&(asb_policy){ 0 }, &sandbox, err);
    if (r < 0)
        return r;
    sandbox->holder = malloc(sizeof *sandbox->holder);
    if (!sandbox->holder)
        return asb_no_memory(err);
    *sandbox->holder = asb_holder_named(name);

    const asb_request request = { ASB_ASK_ATTACH };
    r = asb_holder_call(sandbox->holder, &request, &sandbox->description, err);
    if (r < 0)
        return r;
    sandbox->link.stream_fd = r;
    r = take_description(sandbox, err);
    if (r == 0 && sandbox->policy->audit_log)
        r = asb_audit_join(sandbox->order.spec, &sandbox->link.enforced, sandbox->holder->id,
                           &sandbox->audit, err);
    if (r == 0)
        r = start_session(sandbox, err);
    if (r < 0)
        return r;
    *ret = ASB_TAKE(sandbox, NULL);
    return 0;
}

char *asb_sandbox_policy_to_json(const asb_sandbox *sandbox)
{
    return asb_policy_to_json(sandbox->policy);
}
