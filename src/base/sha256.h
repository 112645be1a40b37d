/* SHA-256 (FIPS 180-4). It is here because loading a crypto library takes longer than a run. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { ASB_SHA256_HEX = 65 };

typedef struct {
    uint32_t state[8];
    uint64_t size;
    uint8_t block[64];
} asb_sha256;

void asb_sha256_init(asb_sha256 *hash);
void asb_sha256_add(asb_sha256 *hash, const void *data, size_t size);

/* These write the digest in hex and return `out`. */
char *asb_sha256_finish(asb_sha256 *hash, char out[ASB_SHA256_HEX]);
char *asb_sha256_hex(char out[ASB_SHA256_HEX], const void *data, size_t size);
