/* One-shot runs, for each protocol that has them. */
#pragma once

#include "front/serve/server.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

/* Waits for a turn and runs the job for as long as its client stays. NULL after answering. */
asb_result *asb_server_run_job(asb_server *server, asb_request *request, const asb_offer *offer,
                               asb_job *job);
