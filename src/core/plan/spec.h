/*
 * A policy resolved, once, into plain data that nothing changes afterwards. provision/ makes it;
 * planners and back ends only read it; any number of sandboxes and threads may share one.
 *
 * Whatever takes work to find out (a download, an install, a look into the store) is done before
 * the spec is made, and leaves only its answer here: a folder's path, a mount or a variable.
 */
#pragma once

#include "core/plan/layers.h"
#include "core/policy/policy.h"
#include "core/wire/plan.h"

typedef struct {
    const struct asb_backend *backend; /* settled: never "auto". The core does not look inside. */

    /* The user's settings, with the mounts and variables that provisioning has added. */
    const asb_policy *policy;

    asb_layers layers;
} asb_spec;

/* Takes `policy`, even when it fails. The spec starts with one reference. */
int asb_spec_new(const struct asb_backend *backend, asb_policy *policy, const asb_spec **ret,
                 asb_error *err);

/* The same, and takes what is in `layers` too. */
int asb_spec_new_layered(const struct asb_backend *backend, asb_policy *policy, asb_layers *layers,
                         const asb_spec **ret, asb_error *err);

/* For a spec from asb_spec_new(). One on the stack borrows its parts, and serves only to plan. */
const asb_spec *asb_spec_hold(const asb_spec *spec);
void asb_spec_release(const asb_spec *spec);

static inline void asb_spec_releasep(const asb_spec **spec)
{
    asb_spec_release(*spec);
}
#define ASB_AUTO_SPEC ASB_AUTO(asb_spec_releasep)
