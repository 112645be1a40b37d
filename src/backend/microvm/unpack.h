/* Decompressing kernels and modules, with the host's own xz, zstd, lz4 or gzip. */
#pragma once

#include "base/buf.h"

/* Adds the decompressed bytes to `out`. -ENOTSUP for data in none of those formats. */
int asb_unpack(const void *data, size_t size, asb_buf *out);

/* Reads a file into an empty buffer, decompressed if it is compressed. */
int asb_unpack_file(const char *path, asb_buf *out);
