/* The audit trail. Every call but the first accepts a NULL `audit`, and any thread may make it. */
#pragma once

#include "backend/backend.h"
#include "egress/egress.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

typedef struct asb_audit asb_audit;

/* Called before anything starts, when the policy names a log. Failure refuses the run. */
int asb_audit_open(const asb_policy *policy, const char *run_id, asb_audit **ret, asb_error *err);

/* For a client of a named sandbox: adds to the trail that its holder opened and will close. */
int asb_audit_join(const asb_spec *spec, const asb_enforced *enforced, const char *run_id,
                   asb_audit **ret, asb_error *err);

/* When one of these three fails, the sandbox or the command or the transfer is refused. */
int asb_audit_opened(asb_audit *audit, const asb_spec *spec, const asb_enforced *enforced,
                     asb_error *err);
int asb_audit_command(asb_audit *audit, const asb_job *job, const asb_strv *argv, asb_error *err);
int asb_audit_published(asb_audit *audit, unsigned port, const char *address, asb_error *err);
int asb_audit_file(asb_audit *audit, bool inward, const char *name, uint64_t size,
                   const char *sha256, asb_error *err);

/* Logs one decision of the proxy. */
int asb_audit_network(asb_audit *audit, const asb_egress_decision *decision);

/* Logs each limit that was hit, then the result. A failure makes the result an `error`. */
int asb_audit_result(asb_audit *audit, const asb_result *result, asb_error *err);

/* Logs that the sandbox closed, with `failure` (may be NULL) if it never opened, and frees it. */
void asb_audit_close(asb_audit *audit, const asb_error *failure);
