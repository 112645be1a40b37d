/* Merging a plan's layers into overlays, before the root that they go into is built. */
#pragma once

#include "core/launcher/launch.h"

/* Each descriptor is negative where the plan has no such thing. */
typedef struct {
    int *mount_fds; /* for each node that is an OVERLAY, its detached mount */
    size_t count;
    int root_fd;    /* the one at "/" */
    int storage_fd; /* the folder that holds every writable layer */
} launch_overlays;

#define LAUNCH_NO_OVERLAYS ((launch_overlays){ .root_fd = -1, .storage_fd = -1 })

int launch_overlays_make(const launch_builder *b, launch_overlays *ret, asb_error *err);

/* Hands over the mount for node `index`, or gives -1. */
int launch_overlays_take(launch_overlays *overlays, uint32_t index);

void launch_overlays_free(launch_overlays *overlays);
