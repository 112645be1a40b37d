/* Canonical host names and addresses. Every decision is made on these, never on a spelling. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

enum {
    ASB_HOST_MAX = 253,
    ASB_ENDPOINT_TEXT_SIZE = ASB_HOST_MAX + sizeof "[]:65535",
};

typedef enum { ASB_HOST_NAME, ASB_HOST_IPV4, ASB_HOST_IPV6 } asb_host_kind;

typedef struct {
    asb_host_kind kind;
    uint8_t address[16];         /* network order; IPv4 fills the first four bytes */
    char text[ASB_HOST_MAX + 1]; /* only a-z 0-9 . - _ : so it is safe in any message */
} asb_host;

typedef struct {
    asb_host host;
    uint16_t port; /* 0 when none was given */
} asb_endpoint;

/*
 * Read a name, an IPv4 address in any spelling that a resolver accepts, or an IPv6 address with
 * or without brackets. Case and one trailing dot are dropped, and ::ffff:a.b.c.d becomes IPv4.
 * Returns 0 or -EINVAL.
 */
int asb_host_parse(const char *text, size_t len, asb_host *ret);

/* The host in an AF_INET or AF_INET6 address. */
asb_host asb_host_from_socket(const struct sockaddr *address);

bool asb_host_equal(const asb_host *a, const asb_host *b);

/* Whether host is a name strictly below domain: a.example.com, but not badexample.com. */
bool asb_host_is_below(const asb_host *host, const asb_host *domain);

/* Whether host means "this machine" by its very spelling. */
bool asb_host_is_loopback(const asb_host *host);

/* Read HOST[:PORT]. An IPv6 address needs brackets before a port. Returns 0 or -EINVAL. */
int asb_endpoint_parse(const char *text, size_t len, asb_endpoint *ret);

/* Write HOST:PORT, or HOST alone when the port is 0 or implied_port. Returns out. */
const char *asb_endpoint_format(const asb_endpoint *endpoint, uint16_t implied_port,
                                char out[static ASB_ENDPOINT_TEXT_SIZE]);
