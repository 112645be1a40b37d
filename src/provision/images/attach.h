/* Making --image a part of a spec, on the back ends that have no engine to do it. */
#pragma once

#include "backend/backend.h"

/* Whether `auto` should take the policy's image from our store, and not leave it to `engine`. */
bool asb_image_prefers_store(const asb_policy *policy, const asb_backend *engine);

/* Adds the image's layers and variables, pulling it first if need be. `policy` is the spec's. */
int asb_image_attach(asb_policy *policy, int cancel_fd, asb_layers *layers, asb_error *err);

/* Puts an image's variables beneath the policy's own. 0 or -ENOMEM. */
int asb_image_take_variables(asb_policy *policy, const asb_strv *variables);
