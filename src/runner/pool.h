/*
 * A runner's slots. A job takes an idle one that suits it, or opens another, and never waits for
 * one. So there are as many as have been needed at once, and no number of jobs can deadlock.
 */
#pragma once

#include <pthread.h>

#include "runner/warm/template.h"

typedef struct asb_pooled {
    struct asb_pooled *next;
    asb_slot *slot;
    asb_policy *ceiling; /* what it was opened for, before provisioning */
    bool warm;
    asb_buf modules; /* a warm one's, as asb_python_template_start() gives them */
    uint64_t jobs;
    uint32_t first_cpu;
    uint64_t opened_ns, inspected_ns;
    uint64_t identities, changes; /* of the host's files that it has mounted or copied */
} asb_pooled;

/* A kind of slot that could not be had, and is not tried again for a while. */
typedef struct asb_setback asb_setback;

typedef struct {
    const asb_policy *policy; /* the runner's */
    asb_python_start python;
    uint32_t resets;

    pthread_mutex_t lock;
    asb_pooled *idle; /* the latest first */
    size_t idle_count, busy_count, most_busy;
    asb_setback *setbacks;
} asb_pool;

/* Keeps both pointers. */
int asb_pool_init(asb_pool *pool, const asb_policy *policy, const char *preload, uint32_t resets);
void asb_pool_free(asb_pool *pool);

/* Whether a warm slot for this policy has the runner's modules preloaded. */
bool asb_pool_preloads(const asb_pool *pool, const asb_policy *policy);

/* Gives a slot whose limits are at least the policy's. Its reset may not have finished. */
int asb_pool_take(asb_pool *pool, const asb_policy *policy, bool warm, uint32_t first_cpu,
                  int cancel_fd, asb_pooled **ret, asb_error *err);

/* One of these follows each take. */
void asb_pool_give_back(asb_pool *pool, asb_pooled *pooled);
void asb_pool_destroy(asb_pool *pool, asb_pooled *pooled);

/* For a minute, refuses slots of this kind with this reason. False if it did so already. */
bool asb_pool_note_setback(asb_pool *pool, const asb_policy *policy, bool warm,
                           const asb_error *why);
bool asb_pool_has_setback(asb_pool *pool, const asb_policy *policy, bool warm, asb_error *why);
