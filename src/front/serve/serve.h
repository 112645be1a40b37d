/*
 * The service behind `agent-sandbox serve`.
 *
 *     http/       connections, bounds, requests and answers
 *     routes.c    which handler a request reaches, and what it must show first (access.c)
 *     run.c       one-shot runs, which wait at the gate; fusion/ has a second form of them
 *     e2b/        sandboxes that stay open
 *     reports.c   chaos and latency, for the page
 */
#pragma once

#include "base/strv.h"
#include "core/policy/policy.h"
#include "front/serve/http/address.h"

enum { ASB_SERVE_MOST_PROFILES = 16 };

/*
 * `serve --child-of PID COMMAND...` is how the server starts its own executable. It asks the
 * kernel to end the command with the server, which posix_spawn() cannot.
 */
#define ASB_SERVE_CHILD_OF "--child-of"

typedef struct {
    asb_policy *policy;
    const char *source;         /* the name or file that it was loaded from */
    bool lifetime_set;          /* by the operator, so that no client may go past it */
    bool workdir_set, user_set; /* likewise, so that E2B's usual ones do not apply */
} asb_serve_profile;

typedef struct {
    asb_address address;
    const char *token;
    bool token_given;               /* and so the same after a restart */
    const char *tls_cert, *tls_key; /* PEM text, or NULL */
    asb_strv server_names;
    const char *port_domain; /* NAME[:PORT], or NULL */
    bool public_ports;

    asb_serve_profile profiles[ASB_SERVE_MOST_PROFILES]; /* the first is the default */
    size_t profile_count;
    const char *fusion_profile; /* the default for SandboxFusion's calls; NULL: the first */
    const char *preload;
    bool cold, fresh, allow_chaos;

    uint64_t jobs, queue, max_sandboxes, max_connections, max_body_bytes;
    uint64_t max_upload_bytes, max_stored, max_stored_bytes;
    uint64_t fusion_queue; /* `queue` for those calls */
    uint64_t max_lifetime_ms, header_timeout_ms, drain_timeout_ms;
} asb_serve_config;

typedef struct asb_server asb_server;

/*
 * Starts serving, once a sandbox of each profile has been seen to open. `config` must outlive the
 * server, and its address gets the port that was bound.
 */
int asb_server_start(asb_serve_config *config, asb_server **ret, asb_error *err);

/* Serves until the signalfd `stop_fd` gives a signal, then drains. A second one ends the drain. */
void asb_server_run(asb_server *server, int stop_fd);

/* Ends whatever still runs, and waits for it. Accepts NULL. */
void asb_server_free(asb_server *server);
ASB_DEFINE_AUTO(asb_server, asb_server_free)
