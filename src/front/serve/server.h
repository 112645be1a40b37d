/* The state that handlers share. */
#pragma once

#include <stdatomic.h>

#include "agent_sandbox/runner.h"
#include "front/serve/e2b/boxes.h"
#include "front/serve/e2b/shelf.h"
#include "front/serve/gate.h"
#include "front/serve/http/http.h"
#include "front/serve/metrics.h"
#include "front/serve/serve.h"
#include "front/serve/tasks.h"

typedef enum {
    ASB_OFFER_TIMEOUT,
    ASB_OFFER_CPU_TIME,
    ASB_OFFER_MEMORY,
    ASB_OFFER_LIMITS
} asb_offer_limit;

/* A profile that requests may choose. */
typedef struct {
    const asb_policy *policy;
    const char *backend; /* the one that "auto" chose */
    asb_runner *runner;
    atomic_bool was_lowered[ASB_OFFER_LIMITS]; /* a request has asked for more than this has */
} asb_offer;

struct asb_server {
    const asb_serve_config *config;
    asb_offer offers[ASB_SERVE_MOST_PROFILES];
    size_t offer_count;

    asb_http *http;
    asb_gate gate;
    asb_boxes boxes;
    asb_shelf shelf;
    pthread_mutex_t creating[16]; /* by a create's Idempotency-Key */
    char domain[280];             /* of sandboxes' ports, perhaps with :PORT */
    asb_tasks tasks;
    asb_metrics metrics;
    atomic_bool draining, reporting;
};

/* NULL when no profile on offer has that name. */
const asb_offer *asb_server_find_offer(const asb_server *server, const char *name);

/* The same, where NULL names the default. NULL after answering with 400. */
const asb_offer *asb_server_choose_offer(const asb_server *server, asb_request *request,
                                         const char *name);
