/* Canonical host names and addresses. No locale is consulted: names are ASCII. */
#include "egress/host.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

enum { LABEL_MAX = 63 };

static asb_host from_address(int family, const void *address)
{
    static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };
    const uint8_t *bytes = address;

    if (family == AF_INET6 && memcmp(bytes, mapped, sizeof mapped) == 0) {
        family = AF_INET;
        bytes += sizeof mapped;
    }
    asb_host host = { .kind = family == AF_INET ? ASB_HOST_IPV4 : ASB_HOST_IPV6 };
    memcpy(host.address, bytes, family == AF_INET ? 4 : 16);
    inet_ntop(family, host.address, host.text, sizeof host.text);
    return host;
}

asb_host asb_host_from_socket(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return from_address(AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr);
    return from_address(AF_INET, &((const struct sockaddr_in *)address)->sin_addr);
}

static int parse_ipv6(const char *text, asb_host *ret)
{
    struct in6_addr address;
    if (inet_pton(AF_INET6, text, &address) != 1)
        return -EINVAL;
    *ret = from_address(AF_INET6, &address);
    return 0;
}

/* inet_aton, unlike inet_pton, reads what getaddrinfo reads: 0x7f.1, 0177.0.0.1, 2130706433. */
static int parse_ipv4(const char *text, asb_host *ret)
{
    struct in_addr address;
    if (inet_aton(text, &address) == 0)
        return -EINVAL;
    *ret = from_address(AF_INET, &address);
    return 0;
}

static bool has_valid_labels(const char *name)
{
    for (;; name++) {
        size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (len == 0 || len > LABEL_MAX)
            return false;
        name += len;
        if (*name != '.')
            return *name == '\0';
    }
}

/* The URL standard's test: such a host is an IPv4 address or an error, never a name. */
static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *label = dot ? dot + 1 : name;

    if (strncmp(label, "0x", 2) == 0)
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

int asb_host_parse(const char *text, size_t len, asb_host *ret)
{
    bool bracketed = len >= 2 && text[0] == '[' && text[len - 1] == ']';
    if (bracketed) {
        text++;
        len -= 2;
    } else if (len > 0 && text[len - 1] == '.') {
        len--;
    }
    if (len == 0 || len > ASB_HOST_MAX || memchr(text, '\0', len))
        return -EINVAL;

    asb_host host = { .kind = ASB_HOST_NAME };
    for (size_t i = 0; i < len; i++)
        host.text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);

    if (bracketed || strchr(host.text, ':'))
        return parse_ipv6(host.text, ret);
    if (!has_valid_labels(host.text))
        return -EINVAL;
    if (ends_in_number(host.text))
        return parse_ipv4(host.text, ret);
    *ret = host;
    return 0;
}

bool asb_host_equal(const asb_host *a, const asb_host *b)
{
    return strcmp(a->text, b->text) == 0;
}

bool asb_host_is_below(const asb_host *host, const asb_host *domain)
{
    size_t len = strlen(host->text);
    size_t suffix_len = strlen(domain->text);

    if (host->kind != ASB_HOST_NAME || domain->kind != ASB_HOST_NAME || len <= suffix_len)
        return false;
    const char *suffix = host->text + len - suffix_len;
    return suffix[-1] == '.' && strcmp(suffix, domain->text) == 0;
}

bool asb_host_is_loopback(const asb_host *host)
{
    static const asb_host localhost = { .kind = ASB_HOST_NAME, .text = "localhost" };

    if (host->kind == ASB_HOST_IPV4)
        return host->address[0] == IN_LOOPBACKNET;
    return strcmp(host->text, "::1") == 0 || asb_host_equal(host, &localhost) ||
           asb_host_is_below(host, &localhost);
}

static int parse_port(const char *text, size_t len, uint16_t *ret)
{
    unsigned port = 0;
    for (size_t i = 0; i < len; i++) {
        if (text[i] < '0' || text[i] > '9')
            return -EINVAL;
        port = port * 10 + (unsigned)(text[i] - '0');
        if (port > UINT16_MAX)
            return -EINVAL;
    }
    if (port == 0)
        return -EINVAL;
    *ret = (uint16_t)port;
    return 0;
}

int asb_endpoint_parse(const char *text, size_t len, asb_endpoint *ret)
{
    asb_endpoint endpoint = { .port = 0 };
    const char *colon = memrchr(text, ':', len);

    /* The last colon starts a port if it follows a bracket or is the only one. */
    if (colon && colon > text && (colon[-1] == ']' || colon == memchr(text, ':', len))) {
        size_t host_len = (size_t)(colon - text);
        if (parse_port(colon + 1, len - host_len - 1, &endpoint.port) < 0)
            return -EINVAL;
        len = host_len;
    }
    if (asb_host_parse(text, len, &endpoint.host) < 0)
        return -EINVAL;
    *ret = endpoint;
    return 0;
}

const char *asb_endpoint_format(const asb_endpoint *endpoint, uint16_t implied_port,
                                char out[static ASB_ENDPOINT_TEXT_SIZE])
{
    bool brackets = endpoint->host.kind == ASB_HOST_IPV6;
    char port[sizeof ":65535"] = "";

    if (endpoint->port != 0 && endpoint->port != implied_port)
        snprintf(port, sizeof port, ":%u", endpoint->port);
    snprintf(out, ASB_ENDPOINT_TEXT_SIZE, "%s%s%s%s", brackets ? "[" : "", endpoint->host.text,
             brackets ? "]" : "", port);
    return out;
}
