/* Runs jobs on `serve` workers over HTTP: the client behind `batch --remote`. */
#pragma once

#include <jansson.h>

struct asb_error;

/** The workers and the token. Any number of threads may share one. */
typedef struct asb_remote asb_remote;

typedef struct {
    const char *urls;       /* http(s)://HOST[:PORT][/PREFIX]; several are separated by commas */
    const char *token_file; /* NULL takes the token from $AGENT_SANDBOX_TOKEN */
    int cancel_fd;          /* -1, or a descriptor that ends every call once it is readable */
    unsigned patience_ms;   /* how long the whole fleet may stay unreachable; 0 means a minute */
} asb_remote_options;

/**
 * Load libcurl and check that a worker answers and accepts the token.
 * @param ret  Set only on success. Release it with asb_remote_free().
 */
int asb_remote_open(const asb_remote_options *options, asb_remote **ret, struct asb_error *err);

/**
 * Run one job, given as JSON text, blocking until a worker returns its result. A busy fleet is
 * waited for, and a job whose worker is lost goes to another, so a job may run twice but yields one
 * result.
 * @param ret_result  A result object, set only on success. Release it with json_decref().
 * @return 0, or a negative errno:
 *         -EINVAL     this job was refused or keeps failing; other jobs may still run
 *         -ECANCELED  cancel_fd became readable
 *         any other   the fleet is unusable, so the job is still to be done
 */
int asb_remote_run(asb_remote *remote, const char *job, json_t **ret_result, struct asb_error *err);

/** Close every connection. No call may be in progress. Accepts NULL. */
void asb_remote_free(asb_remote *remote);
