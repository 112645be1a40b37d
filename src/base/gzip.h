/* Unpacking gzip in memory. */
#pragma once

#include "base/buf.h"

/* Told the size of the output each time that it has grown. A negative result ends the work. */
typedef int asb_gunzip_check(void *userdata, size_t size);

/* -EINVAL for bad data, -ENOTSUP where zlib is not installed, or what `check` gave. */
int asb_gunzip(const void *data, size_t size, asb_gunzip_check *check, void *userdata,
               asb_buf *out);
