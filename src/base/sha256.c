/* SHA-256 (FIPS 180-4). */
#include "base/sha256.h"

#include <endian.h>

#include "base/text.h"

static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t x, unsigned bits)
{
    return x >> bits | x << (32 - bits);
}

static void compress(asb_sha256 *hash)
{
    uint32_t w[64], v[8];
    memcpy(w, hash->block, sizeof hash->block);
    for (int i = 0; i < 16; i++)
        w[i] = be32toh(w[i]);
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
               w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    memcpy(v, hash->state, sizeof v);
    for (int i = 0; i < 64; i++) {
        uint32_t t1 = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                      ((v[4] & v[5]) ^ (~v[4] & v[6])) + round_constants[i] + w[i];
        uint32_t t2 = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                      ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        const uint32_t next[8] = { t1 + t2, v[0], v[1], v[2], v[3] + t1, v[4], v[5], v[6] };
        memcpy(v, next, sizeof v);
    }
    for (int i = 0; i < 8; i++)
        hash->state[i] += v[i];
}

void asb_sha256_init(asb_sha256 *hash)
{
    *hash = (asb_sha256){ .state = { 0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f,
                                     0x9b05688c, 0x1f83d9ab, 0x5be0cd19 } };
}

void asb_sha256_add(asb_sha256 *hash, const void *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t held = hash->size % sizeof hash->block;
        size_t step = ASB_MIN(size - at, sizeof hash->block - held);
        memcpy(hash->block + held, (const uint8_t *)data + at, step);
        at += step;
        hash->size += step;
        if (held + step == sizeof hash->block)
            compress(hash);
    }
}

char *asb_sha256_finish(asb_sha256 *hash, char out[ASB_SHA256_HEX])
{
    static const uint8_t padding[64] = { 0x80 };
    uint64_t bits = htobe64(hash->size * 8);
    asb_sha256_add(hash, padding, 1 + (119 - hash->size % 64) % 64);
    asb_sha256_add(hash, &bits, sizeof bits);
    for (int i = 0; i < 8; i++)
        hash->state[i] = htobe32(hash->state[i]);
    return asb_hex(out, hash->state, sizeof hash->state);
}

char *asb_sha256_hex(char out[ASB_SHA256_HEX], const void *data, size_t size)
{
    asb_sha256 hash;
    asb_sha256_init(&hash);
    asb_sha256_add(&hash, data, size);
    return asb_sha256_finish(&hash, out);
}
