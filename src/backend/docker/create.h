/* Creating a sandbox's container. */
#pragma once

#include "backend/docker/container.h"
#include "backend/docker/engine.h"
#include "backend/docker/image.h"

/* Whether the guest has to reach this engine in a volume. */
bool asb_container_needs_volume(const asb_engine *engine);

/* Creates the container `name`, with the guest as its PID 1, and does not start it. */
int asb_container_create(const asb_engine *engine, const asb_order *order, const asb_image *image,
                         asb_container limits, const char *name, asb_error *err);
