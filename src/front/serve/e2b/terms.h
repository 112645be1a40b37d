/*
 * A sandbox's terms: what its client asked for, once checked. They are JSON, never changed, so that
 * a fork can share them and a pause can store them. They hold no right of their own: the policy is
 * always made anew from the profile that is on offer.
 *
 *     "profile", "template"   names
 *     "metadata", "env"       objects of strings
 *     "timeout"               in milliseconds, which also applies after an automatic resume
 *     "offline"               it gave up the operator's network
 *     "private", "mask"       its ports want the token; the Host that they are shown
 *     "autoPause", "autoPauseMemory", "autoResume"
 */
#pragma once

#include "front/serve/server.h"

/* The files that a sandbox starts from. Both are "" for the profile's own. */
typedef struct {
    asb_shelf_name snapshot, image;
} asb_e2b_source;

/* Reads "timeout", which is in seconds. False after answering. */
bool asb_e2b_read_timeout(const asb_server *server, asb_request *request, json_t *body,
                          uint64_t *ret_ms);

/* From the body of a create. `*ret_labels` are a snapshot's, or NULL. NULL after answering. */
json_t *asb_e2b_read_terms(asb_server *server, asb_request *request, json_t *body,
                           asb_e2b_source *ret_source, json_t **ret_labels);

/* The name that listings show for a template: the clients' defaults stand for a profile. */
const char *asb_e2b_template_name(const asb_server *server, const char *name);

/* NULL when a restarted server no longer offers it. */
const asb_serve_profile *asb_e2b_profile(const asb_server *server, const json_t *terms);

/* Opens the sandbox of a box that has none. */
int asb_e2b_open(const asb_server *server, asb_box *box, const asb_e2b_source *source,
                 asb_error *err);

/* Starts a new box's clock. The operator's --lifetime lowers `timeout_ms`. */
int asb_e2b_begin(const asb_server *server, asb_box *box, uint64_t timeout_ms, asb_error *err);

/* The sandbox as E2B's clients read it, with its tokens. */
json_t *asb_e2b_description(const asb_server *server, const asb_box *box);

/* Answers a call about a sandbox that has failed. */
void asb_e2b_reply_refusal(asb_request *request, const asb_error *error);

/* Whether its back end can pause, fork and take snapshots. False after answering. */
bool asb_e2b_check_keeping(asb_request *request, const char *backend, const char *what);
