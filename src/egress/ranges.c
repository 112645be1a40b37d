/* Address ranges that are not the public Internet, after IANA's special-purpose registries. */
#include "egress/ranges.h"

#include <string.h>

typedef struct {
    uint8_t prefix[16];
    unsigned bits;
    const char *kind; /* NULL for public */
} range;

/* In both tables the first match wins, and the last row matches everything. */
static const range ipv4_ranges[] = {
    { { 0 }, 8, "unspecified" },
    { { 10 }, 8, "private" },
    { { 100, 64 }, 10, "carrier-grade NAT" },
    { { 127 }, 8, "loopback" },
    { { 168, 63, 129, 16 }, 32, "cloud platform" }, /* Azure's host agent */
    { { 169, 254 }, 16, "link-local" },
    { { 172, 16 }, 12, "private" },
    { { 192, 0, 0 }, 24, "reserved" },
    { { 192, 0, 2 }, 24, "documentation" },
    { { 192, 88, 99 }, 24, "6to4 relay" },
    { { 192, 168 }, 16, "private" },
    { { 198, 18 }, 15, "benchmarking" },
    { { 198, 51, 100 }, 24, "documentation" },
    { { 203, 0, 113 }, 24, "documentation" },
    { { 224 }, 4, "multicast" },
    { { 240 }, 4, "reserved" },
    { { 0 }, 0, NULL },
};

static const range ipv6_ranges[] = {
    { { 0 }, 128, "unspecified" },
    { { [15] = 1 }, 128, "loopback" },
    { { 0x20, 0x01 }, 23, "reserved" }, /* includes Teredo */
    { { 0x20, 0x01, 0x0d, 0xb8 }, 32, "documentation" },
    { { 0x20, 0x02 }, 16, "6to4" },
    { { 0x3f, 0xff }, 20, "documentation" },
    { { 0x20 }, 3, NULL },
    { { 0xfc }, 7, "private" },
    { { 0xfe, 0x80 }, 10, "link-local" },
    { { 0xff }, 8, "multicast" },
    { { 0 }, 0, "reserved" },
};

static bool has_prefix(const uint8_t *address, const uint8_t *prefix, unsigned bits)
{
    unsigned whole = bits / 8;
    unsigned rest = bits % 8;

    return memcmp(address, prefix, whole) == 0 &&
           (rest == 0 || (address[whole] ^ prefix[whole]) >> (8 - rest) == 0);
}

static const char *look_up(const range *row, const uint8_t *address)
{
    while (!has_prefix(address, row->prefix, row->bits))
        row++;
    return row->kind;
}

const char *asb_special_range(const asb_host *address)
{
    static const uint8_t nat64[12] = { 0x00, 0x64, 0xff, 0x9b };

    if (address->kind == ASB_HOST_NAME)
        return NULL;
    if (address->kind == ASB_HOST_IPV4)
        return look_up(ipv4_ranges, address->address);
    /* On an IPv6-only network every IPv4 site looks like this, so judge the address within. */
    if (memcmp(address->address, nat64, sizeof nat64) == 0)
        return look_up(ipv4_ranges, address->address + sizeof nat64);
    return look_up(ipv6_ranges, address->address);
}

bool asb_range_contains(const asb_host *network, unsigned bits, const asb_host *address)
{
    return network->kind != ASB_HOST_NAME && network->kind == address->kind &&
           bits <= (network->kind == ASB_HOST_IPV4 ? 32U : 128U) &&
           has_prefix(address->address, network->address, bits);
}
