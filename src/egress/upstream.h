/* The operator's own HTTP proxy, as http_proxy, https_proxy, all_proxy and no_proxy name it. */
#pragma once

#include "base/error.h"
#include "egress/host.h"

typedef struct {
    asb_endpoint endpoint; /* port 0 when there is no such proxy */
    char *credentials;     /* in base64, or NULL */
} asb_upstream;

typedef struct {
    asb_upstream plain, tunnel;
    char *no_proxy;
} asb_upstreams;

/* Read the caller's environment into a zeroed object. Clear it even after a failure. */
int asb_upstreams_load(asb_upstreams *upstreams, asb_error *err);
void asb_upstreams_clear(asb_upstreams *upstreams);

/* The proxy through which to reach target, or NULL to go straight there. */
const asb_upstream *asb_upstream_for(const asb_upstreams *upstreams, const asb_endpoint *target,
                                     bool tunnel);
