/* Finding a distribution's kernel, and the modules that it needs to boot our machine. */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    char path[PATH_MAX];
    char modules[PATH_MAX];                /* its folder of modules; empty when it has none */
    uint32_t payload_offset, payload_size; /* the compressed kernel inside a bzImage; or 0 */
} asb_kernel;

/* Takes the named file, or with NULL the newest installed kernel that will do. */
int asb_kernel_find(const char *named, asb_kernel *ret, asb_error *err);

/* Gets the bytes of each module that is not built in, after those that it depends on. */
typedef void asb_module_fn(void *userdata, const asb_buf *module);
int asb_kernel_each_module(const asb_kernel *kernel, asb_module_fn *fn, void *userdata,
                           asb_error *err);
