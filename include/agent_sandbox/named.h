/*
 * Attaching to a sandbox that `agent-sandbox box open` holds. The conventions are those of
 * agent_sandbox.h.
 */
#ifndef AGENT_SANDBOX_NAMED_H
#define AGENT_SANDBOX_NAMED_H

#include "../agent_sandbox.h"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Attach to one of the caller's named sandboxes. -ENOENT when there is none of that name.
 *
 * The handle is an ordinary one, but that asb_sandbox_close() and asb_sandbox_kill() only detach:
 * commands go on with their input ended, and ports that this handle forwarded close. It cannot be
 * forked; take a snapshot, and open from that.
 */
ASB_PUBLIC int asb_sandbox_attach(const char *name, asb_sandbox **ret, asb_error *err);

/** The sandbox's settings, as asb_policy_to_json() gives them. Release it with free(). */
ASB_PUBLIC char *asb_sandbox_policy_to_json(const asb_sandbox *sandbox);

#ifdef __cplusplus
}
#endif

#endif
