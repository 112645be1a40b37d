/* Unpacks a body that was sent with Content-Encoding: gzip. */
#pragma once

#include "base/buf.h"

/* -EINVAL for bad data, -EFBIG past `max_size` bytes, -ENOTSUP where zlib is not installed. */
int asb_gunzip(const void *data, size_t size, size_t max_size, asb_buf *out);
