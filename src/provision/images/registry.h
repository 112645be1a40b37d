/* Reading one repository of a registry, with its login, redirects and retries. */
#pragma once

#include "provision/images/reference.h"
#include "provision/images/transfer.h"

typedef struct asb_registry asb_registry;

/* `reference` outlives it. Nothing is sent yet. */
int asb_registry_new(const asb_reference *reference, int cancel_fd, asb_registry **ret,
                     asb_error *err);
void asb_registry_free(asb_registry *registry);

/* `kind` is "manifests" or "blobs", and `id` a checked tag or digest. Checks no digest. */
int asb_registry_get(asb_registry *registry, const char *kind, const char *id, asb_sink *sink,
                     asb_error *err);
