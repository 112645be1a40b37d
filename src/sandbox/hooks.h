/* Where a sandbox calls on the parts that only some policies use. */
#pragma once

#include "backend/backend.h"
#include "core/session/channel.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

/* Packages. Called on the sandbox's own copy of the policy, before a back end is opened. */

/* Installs --with and --requirements if they are not cached, and adds their mount and variables. */
int asb_packages_prepare(asb_policy *policy, int cancel_fd, asb_error *err);

/* The audit trail. Every call but the first accepts a NULL `audit`, and any thread may make it. */

typedef struct asb_audit asb_audit;

/* Called before anything starts, when the policy names a log. Failure refuses the run. */
int asb_audit_open(const asb_policy *policy, const char *run_id, asb_audit **ret, asb_error *err);

/* When one of these three fails, the sandbox or the command or the transfer is refused. */
int asb_audit_opened(asb_audit *audit, const asb_link *link, asb_error *err);
int asb_audit_command(asb_audit *audit, const asb_job *job, const asb_strv *argv, asb_error *err);
int asb_audit_file(asb_audit *audit, bool inward, const char *name, uint64_t size,
                   const char *sha256, asb_error *err);

/* Logs each limit that was hit, then the result. A failure makes the result an `error`. */
int asb_audit_result(asb_audit *audit, const asb_result *result, asb_error *err);

/* Logs that the sandbox closed, with `failure` (may be NULL) if it never opened, and frees it. */
void asb_audit_close(asb_audit *audit, const asb_error *failure);

/* Tunnels: connections from inside to the proxy and the gateways. */

typedef struct asb_tunnels asb_tunnels;

/*
 * Called after the back end's open() and before HELLO, when the policy allows a host or names a
 * gateway. Adds ports and variables to link->setup.
 */
int asb_tunnels_new(asb_link *link, asb_audit *audit, asb_tunnels **ret, asb_error *err);

/*
 * A program connected to setup.ports[index]. Called on the session's thread with its lock held,
 * so it must not block or use the channel: hand that to a thread, which ends with
 * asb_channel_close(). A negative return leaves the channel to the caller, who drops it.
 */
int asb_tunnels_accept(asb_tunnels *tunnels, uint32_t index, asb_channel *channel);

/* A command has ended: adds ASB_HIT_NETWORK and hints for the refusals since the last call. */
void asb_tunnels_report(asb_tunnels *tunnels, asb_result *result);

/* Joins every thread. Called once the session has ended, so every channel call fails at once. */
void asb_tunnels_free(asb_tunnels *tunnels);
