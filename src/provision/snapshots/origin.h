/*
 * A sandbox's origin: the files that it starts from, as JSON. A snapshot's record is one, with a
 * name. A spec's policy keeps its own as text, so that a compiler's sandbox or a fork starts from
 * the same layers, whatever has become of the name. Beside what every record has:
 *
 *     "folders"   for each path inside, the keys of its layers, lowest first
 *     "image", "digest", "env"   the image whose layers begin those of "/", if there is one
 *     "rootfs", "workdir", "home"   those settings
 *     "mounts"    for each :overlay mount's target, the host's folder
 *     "since"     when the first sandbox of this line was opened, in nanoseconds since 1970
 *     "applied"   what `apply` has written to the host since then: see review.h
 */
#pragma once

#include "provision/store/store.h"
#include "sandbox/sandbox.h"

#define ASB_SNAPSHOT_KIND "snapshot"

static inline bool asb_policy_has_origin(const asb_policy *policy)
{
    return policy->snapshot || policy->origin;
}

/* Adds the layers of the policy's snapshot, and the settings that they need. It is the spec's. */
int asb_origin_attach(asb_policy *policy, const asb_backend *backend, asb_layers *layers,
                      asb_error *err);

/* What this sandbox started from. The caller has begun a reading. */
int asb_origin_of(asb_sandbox *sandbox, const asb_store *store, json_t **ret, asb_error *err);

/* The key of the topmost layer at `target`, or NULL. */
const char *asb_origin_top(const json_t *origin, const char *target);
int asb_origin_push(json_t *origin, const char *target, const char *key);

/* Removes those of its layers that no name lists and no sandbox holds. */
void asb_origin_discard(const json_t *origin);
