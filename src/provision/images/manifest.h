/* From an image's name to its configuration and its list of layers, for this machine. */
#pragma once

#include "provision/images/bounds.h"
#include "provision/images/source.h"

typedef struct {
    char digest[ASB_DIGEST_SIZE]; /* of what the name stands for */
    json_t *document;             /* owns the layers' file names */
    json_t *configuration;
    asb_blob layers[ASB_IMAGE_LAYERS_MAX]; /* lowest first */
    size_t layer_count;
} asb_manifest;

/* Free `ret`, which starts zeroed, after a failure too. */
int asb_manifest_read(asb_source *source, asb_manifest *ret, asb_error *err);
void asb_manifest_free(asb_manifest *manifest);
