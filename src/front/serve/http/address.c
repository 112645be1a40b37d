/* Parses the --listen address and opens its socket. */
#include "front/serve/http/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 5 && !text[digits] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

int asb_address_parse(const char *text, asb_address *ret, asb_error *err)
{
    const char *colon = strrchr(text, ':');
    const char *host = colon ? text : "127.0.0.1", *port = colon ? colon + 1 : text;
    asb_address address = { .endpoint.port = (uint16_t)strtoul(port, NULL, 10) };
    if (!is_port(port) || asb_host_parse(host, colon ? (size_t)(colon - text) : strlen(host),
                                         &address.endpoint.host) < 0)
        return asb_usage(err, "write HOST:PORT, such as 127.0.0.1:8750, [::1]:8750 or 0.0.0.0:8750",
                         "--listen: '%s' is not an address with a port", text);
    *ret = address;
    return 0;
}

static int listen_on(const struct addrinfo *where, asb_address *address)
{
    const int on = 1;
    struct sockaddr_in6 bound = { 0 }; /* IPv4 keeps its port in the same place */
    socklen_t size = sizeof bound;
    ASB_AUTO_CLOSE int fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, where->ai_addr, where->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) < 0)
        return asb_errno();

    const asb_host host = asb_host_from_socket(where->ai_addr);
    address->endpoint.port = ntohs(bound.sin6_port);
    address->loopback = asb_host_is_loopback(&host);
    return ASB_TAKE(fd, -1);
}

int asb_address_listen(asb_address *address, asb_error *err)
{
    const char *hint = "choose another address or port with --listen";
    const struct addrinfo wanted = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    const char *host = address->endpoint.host.text;
    struct addrinfo *found;
    char port[16];
    snprintf(port, sizeof port, "%u", address->endpoint.port);
    int problem = getaddrinfo(host, port, &wanted, &found);
    if (problem != 0)
        return asb_fail(err, -EADDRNOTAVAIL, hint, "cannot find the address of '%s': %s", host,
                        gai_strerror(problem));

    int fd = -EADDRNOTAVAIL;
    for (const struct addrinfo *each = found; each && fd < 0 && fd != -EADDRINUSE;
         each = each->ai_next)
        fd = listen_on(each, address);
    freeaddrinfo(found);
    if (fd < 0)
        return asb_error_of(err, ASB_ERROR_FAILED, fd, true, hint, "cannot listen on %s port %s",
                            host, port);
    return fd;
}
