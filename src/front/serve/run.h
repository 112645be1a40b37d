/* One-shot runs, for each protocol that has them. */
#pragma once

#include "front/serve/server.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

/* Waits at the gate for as long as the client stays. False after answering. */
bool asb_server_take_turn(asb_server *server, asb_request *request, asb_gate_terms terms);

/* Runs the job, and gives up the turn. NULL after answering. */
asb_result *asb_server_use_turn(asb_server *server, asb_request *request, const asb_offer *offer,
                                asb_job *job);

/* Answers for a run that failed to start, unless that failure is to be its `error` result. */
bool asb_server_refuse_failure(asb_request *request, const asb_error *error);
