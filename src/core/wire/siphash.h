/* SipHash-2-4, the keyed hash behind a frame's tag. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The hash of `prefix`, as 8 little-endian bytes, followed by `data`. */
uint64_t asb_siphash(const uint8_t key[16], uint64_t prefix, const void *data, size_t size);
