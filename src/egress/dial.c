/* Opening the outward half of a connection. Resolving is a step apart, so it happens only once. */
#include "egress/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/io.h"
#include "egress/thread.h"

/* Short while other addresses remain, so that a dead IPv6 route does not use up the run. */
enum { NEXT_ADDRESS_MS = 2000, LAST_ADDRESS_MS = 30000 };

/*
 * getaddrinfo() cannot be interrupted, and closing a sandbox must not wait for a slow resolver.
 * So it runs on a thread that shares nothing, and that can be left to end by itself.
 */
typedef struct {
    asb_endpoint target;
    int answer_fd;
} question;

typedef struct {
    int error; /* of getaddrinfo() */
    asb_addresses addresses;
} answer;

static void *look_up(void *argument)
{
    ASB_AUTO_FREE question *q = argument;
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *list = NULL;
    answer found = { .error = getaddrinfo(q->target.host.text, NULL, &hints, &list) };
    asb_addresses *out = &found.addresses;

    for (const struct addrinfo *a = list; a && out->count < ASB_ADDRESSES_MAX; a = a->ai_next)
        out->items[out->count++] =
            (asb_endpoint){ asb_host_from_socket(a->ai_addr), q->target.port };
    if (list)
        freeaddrinfo(list);
    send(q->answer_fd, &found, sizeof found, MSG_NOSIGNAL);
    close(q->answer_fd);
    return NULL;
}

/* Returns the descriptor on which the answer will come. */
static int ask(const asb_endpoint *target)
{
    ASB_AUTO_FREE question *q = malloc(sizeof *q);
    pthread_t thread;
    int fds[2];

    if (!q || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
        return asb_errno();
    *q = (question){ *target, fds[1] };
    int r = asb_thread_start(&thread, look_up, q);
    if (r < 0) {
        close(fds[0]);
        close(fds[1]);
        return r;
    }
    q = NULL;
    pthread_detach(thread);
    return fds[0];
}

const char *asb_resolve(asb_connection *c, const asb_endpoint *target, asb_addresses *ret)
{
    answer found;

    if (target->host.kind != ASB_HOST_NAME) {
        *ret = (asb_addresses){ .items = { *target }, .count = 1 };
        return NULL;
    }
    ASB_AUTO_CLOSE int fd = ask(target);
    int r = fd < 0 ? fd : asb_connection_wait(c, fd, POLLIN, ASB_WAIT_FOREVER);
    if (r == 0)
        r = asb_read_exact(fd, &found, sizeof found);
    if (r < 0)
        return strerror(-r);
    if (found.error != 0)
        return gai_strerror(found.error);
    *ret = found.addresses;
    return NULL;
}

static int connect_within(asb_connection *c, const void *address, socklen_t len, int timeout_ms)
{
    int family = ((const struct sockaddr *)address)->sa_family;
    ASB_AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error = 0;

    if (fd < 0 || (connect(fd, address, len) < 0 && errno != EINPROGRESS))
        return -errno;
    int r = asb_connection_wait(c, fd, POLLOUT, timeout_ms);
    if (r < 0)
        return r;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error }) < 0)
        return -errno;
    if (error != 0)
        return -error;
    /* The program has already chosen how to batch its writes. */
    if (family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    c->server_fd = ASB_TAKE(fd, -1);
    return 0;
}

static int connect_tcp(asb_connection *c, const asb_endpoint *to, int timeout_ms)
{
    if (to->host.kind == ASB_HOST_IPV4) {
        struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(to->port) };
        memcpy(&address.sin_addr, to->host.address, sizeof address.sin_addr);
        return connect_within(c, &address, sizeof address, timeout_ms);
    }
    struct sockaddr_in6 address = { .sin6_family = AF_INET6, .sin6_port = htons(to->port) };
    memcpy(&address.sin6_addr, to->host.address, sizeof address.sin6_addr);
    return connect_within(c, &address, sizeof address, timeout_ms);
}

int asb_dial(asb_connection *c, const asb_addresses *addresses)
{
    int r = -EHOSTUNREACH;

    for (size_t i = 0; i < addresses->count && r != -ECANCELED; i++) {
        bool last = i + 1 == addresses->count;
        r = connect_tcp(c, &addresses->items[i], last ? LAST_ADDRESS_MS : NEXT_ADDRESS_MS);
        if (r == 0)
            return (int)i;
    }
    return r;
}

int asb_dial_trusted(asb_connection *c, const asb_endpoint *endpoint)
{
    asb_addresses addresses;
    return asb_resolve(c, endpoint, &addresses) ? -EHOSTUNREACH : asb_dial(c, &addresses);
}

int asb_dial_unix(asb_connection *c, const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    return connect_within(c, &address, sizeof address, LAST_ADDRESS_MS);
}
