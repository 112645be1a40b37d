/* Choosing a container's image, and reading what it declares. */
#pragma once

#include "backend/backend.h"

typedef struct {
    const char *name;
    asb_strv env, volumes;
} asb_image;

void asb_image_free(asb_image *image);

/* Finds the policy's image among those that the engine has. -ENOENT leaves just `name` set. */
int asb_image_find(const char *program, const asb_order *order, asb_image *image, asb_error *err);

/* Fetches the image that was not found, with its progress as notices. It has no deadline. */
int asb_image_pull(const char *program, const asb_order *order, asb_image *image, asb_error *err);
