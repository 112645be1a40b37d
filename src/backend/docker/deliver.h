/*
 * Getting our own files to a container. `docker cp` cannot write to a read-only root or a tmpfs,
 * so they arrive as mounts: of a file in the caller's cache where the engine can see that, and
 * otherwise of a volume that is filled once.
 */
#pragma once

#include "backend/backend.h"
#include "backend/docker/engine.h"

#define ASB_GUEST_FOLDER "/.agent-sandbox"
#define ASB_GUEST_PATH "/.agent-sandbox/guest"

/* The volumes that hold the guest. A sandbox that could write to one would own all later ones. */
#define ASB_GUEST_VOLUME_PREFIX "agent-sandbox-guest-"

/* Gives the path of a file in the cache that has these bytes and is named by their hash. */
int asb_deliver_file(const char *stem, const void *data, size_t size, char ret_path[PATH_MAX],
                     asb_error *err);

/* Each adds the --mount flag that puts the guest at ASB_GUEST_PATH. */
int asb_deliver_guest_by_bind(const asb_engine *engine, asb_strv *flags, asb_error *err);
int asb_deliver_guest_by_volume(const asb_engine *engine, const asb_order *order, const char *image,
                                asb_strv *flags, asb_error *err);

/* Creates a named volume for the sandbox's user, unless it exists. Docker would give it to root. */
int asb_deliver_volume(const asb_engine *engine, const asb_order *order, const char *image,
                       const char *name, asb_error *err);
