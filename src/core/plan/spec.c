/* The life of a spec, which is shared and so counted. */
#include "core/plan/spec.h"

#include <stdatomic.h>

typedef struct {
    asb_spec spec; /* first, so that it finds the rest */
    asb_policy *policy;
    atomic_uint references;
} owned_spec;

int asb_spec_new_layered(const struct asb_backend *backend, asb_policy *policy, asb_layers *layers,
                         const asb_spec **ret, asb_error *err)
{
    owned_spec *owned = malloc(sizeof *owned);
    if (!owned || layers->failed) {
        free(owned);
        asb_policy_free(policy);
        asb_layers_free(layers);
        return asb_no_memory(err);
    }
    owned->spec = (asb_spec){ .backend = backend, .policy = policy };
    owned->spec.layers = ASB_TAKE(*layers, (asb_layers){ 0 });
    owned->policy = policy;
    atomic_init(&owned->references, 1);
    *ret = &owned->spec;
    return 0;
}

int asb_spec_new(const struct asb_backend *backend, asb_policy *policy, const asb_spec **ret,
                 asb_error *err)
{
    return asb_spec_new_layered(backend, policy, &(asb_layers){ 0 }, ret, err);
}

const asb_spec *asb_spec_hold(const asb_spec *spec)
{
    atomic_fetch_add(&((owned_spec *)spec)->references, 1);
    return spec;
}

void asb_spec_release(const asb_spec *spec)
{
    owned_spec *owned = (owned_spec *)spec;
    if (!owned || atomic_fetch_sub(&owned->references, 1) > 1)
        return;
    asb_policy_free(owned->policy);
    asb_layers_free(&owned->spec.layers);
    free(owned);
}
