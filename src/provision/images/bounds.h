/* The largest image that is accepted. docs/images.md states these. */
#pragma once

#include "base/util.h"

#define ASB_LAYER_BYTES_MAX (32 * ASB_GIB)

enum {
    ASB_IMAGE_LAYERS_MAX = 127,
    ASB_LAYER_ENTRIES_MAX = 1000000,
    ASB_IMAGE_DOCUMENT_MAX = 4 << 20, /* an index, a manifest or a configuration */
};
