/* MD5 (RFC 1321), only because dpkg records it. It tells an edited file, and resists no forger. */
#pragma once

#include <stddef.h>

enum { ASB_MD5_HEX = 33 };

/* Writes the digest in hex and returns `out`. */
char *asb_md5_hex(char out[ASB_MD5_HEX], const void *data, size_t size);
