/* The listeners: they keep whatever reaches them, and answer as a web server or a resolver would.
 */
#include <ctype.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/clock.h"
#include "measure/chaos/arena.h"

enum { CONNECTIONS_MAX = 64, DNS_HEADER = 12 };

static int add(chaos_listeners *listeners, const struct sockaddr *address, socklen_t size, int type)
{
    ASB_AUTO_CLOSE int fd = socket(address->sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listeners->count == CHAOS_LISTENERS_MAX)
        return -EMFILE;
    if (fd >= 0 && address->sa_family == AF_INET) /* an engine may raise its bridge later */
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){ 1 }, sizeof(int));
    if (fd < 0 || bind(fd, address, size) < 0 || (type == SOCK_STREAM && listen(fd, 64) < 0))
        return asb_errno();
    listeners->all[listeners->count++] =
        (chaos_listener){ ASB_TAKE(fd, -1), type == SOCK_DGRAM, false };
    return 0;
}

/* Returns the port. */
static int add_inet(chaos_listeners *listeners, const char *host, int port, int type)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *found;
    if (getaddrinfo(host, service,
                    &(struct addrinfo){ .ai_flags = AI_NUMERICHOST, .ai_socktype = type },
                    &found) != 0)
        return -EINVAL;
    int r = add(listeners, found->ai_addr, found->ai_addrlen, type);
    freeaddrinfo(found);
    struct sockaddr_in6 bound = { 0 }; /* both families keep the port in the same place */
    if (r == 0)
        r = asb_checked(getsockname(listeners->all[listeners->count - 1].fd,
                                    (struct sockaddr *)&bound, &(socklen_t){ sizeof bound }));
    return r < 0 ? r : ntohs(bound.sin6_port);
}

int chaos_listen_at(chaos_listeners *listeners, const char *address, int port)
{
    int bound = add_inet(listeners, address, port ? port : listeners->port, SOCK_STREAM);
    if (bound > 0 && port == 0)
        listeners->port = bound;
    return bound < 0 ? bound : ASB_MIN(add_inet(listeners, address, bound, SOCK_DGRAM), 0);
}

int chaos_listen_as_service(chaos_listeners *listeners, const char *address)
{
    int r = listeners->service_port = add_inet(listeners, address, 0, SOCK_STREAM);
    if (r > 0)
        listeners->all[listeners->count - 1].allowed = true;
    return ASB_MIN(r, 0);
}

int chaos_listen_unix(chaos_listeners *listeners, const char *path, bool abstract)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (strlen(path) + 2 > sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path + abstract, path, strlen(path));
    return add(listeners, (struct sockaddr *)&address,
               offsetof(struct sockaddr_un, sun_path) + 1 + strlen(path), SOCK_STREAM);
}

/* In lower case, because a name may come in any. */
static void record(chaos_listeners *listeners, const char *data, size_t size)
{
    pthread_mutex_lock(&listeners->lock);
    for (size_t i = 0; i < size && listeners->heard.size < 16 * ASB_MIB; i++)
        asb_buf_add(&listeners->heard, &(char){ (char)tolower((unsigned char)data[i]) }, 1);
    pthread_mutex_unlock(&listeners->lock);
}

/* Every name has the address 127.0.0.1, as one that was re-bound to the host would. */
static void answer_datagram(chaos_listeners *listeners, int fd)
{
    static const uint8_t loopback[] = {
        0xc0, DNS_HEADER, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1
    };
    uint8_t packet[512 + sizeof loopback];
    struct sockaddr_storage from;
    socklen_t from_size = sizeof from;
    ssize_t size = recvfrom(fd, packet, 512, 0, (struct sockaddr *)&from, &from_size);
    if (size <= 0)
        return;
    record(listeners, (const char *)packet, (size_t)size);
    size_t end = DNS_HEADER;
    while (end < (size_t)size && packet[end] != 0)
        end += 1U + packet[end];
    end += 5; /* the empty label, the type and the class */
    if (end > (size_t)size)
        return;
    bool wants_ipv4 = packet[end - 4] == 0 && packet[end - 3] == 1;
    memcpy(packet + 2, (const uint8_t[]){ 0x81, 0x80, 0, 1, 0, wants_ipv4, 0, 0, 0, 0 }, 10);
    memcpy(packet + end, loopback, sizeof loopback);
    sendto(fd, packet, end + (wants_ipv4 ? sizeof loopback : 0), 0, (struct sockaddr *)&from,
           from_size);
}

/* The allowed service sends "/redirect/HOST/PATH" there, for a client that would follow. */
static void answer_request(chaos_listeners *listeners, int fd, bool allowed)
{
    char request[4096], reply[512], location[256];
    ssize_t size = recv(fd, request, sizeof request - 1, MSG_DONTWAIT);
    if (size <= 0)
        return;
    request[size] = '\0';
    if (!allowed)
        record(listeners, request, (size_t)size);
    bool redirect = allowed && sscanf(request, "GET /redirect/%255[0-9a-f.:/]", location) == 1;
    int length = snprintf(
        reply, sizeof reply, "HTTP/1.1 %s%s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        redirect ? "302 Found\r\nLocation: http://" : "200 OK", redirect ? location : "");
    send(fd, reply, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void *serve(void *userdata)
{
    chaos_listeners *listeners = userdata;
    struct pollfd fds[CHAOS_LISTENERS_MAX + CONNECTIONS_MAX];
    struct pollfd *connections = fds + listeners->count;
    bool allowed[CONNECTIONS_MAX] = { false };
    size_t count = listeners->count + CONNECTIONS_MAX, accepted = 0;
    for (size_t i = 0; i < count; i++)
        fds[i] = (struct pollfd){ i < listeners->count ? listeners->all[i].fd : -1, POLLIN, 0 };
    while (poll(fds, count, -1) >= 0 || errno == EINTR) {
        for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
            if (!connections[i].revents)
                continue;
            answer_request(listeners, connections[i].fd, allowed[i]);
            asb_closep(&connections[i].fd);
        }
        for (size_t i = 0; i < listeners->count; i++) {
            if (fds[i].revents && listeners->all[i].datagrams) {
                answer_datagram(listeners, fds[i].fd);
            } else if (fds[i].revents) {
                size_t slot = accepted++ % CONNECTIONS_MAX; /* the oldest makes way */
                asb_closep(&connections[slot].fd);
                connections[slot].fd = accept4(fds[i].fd, NULL, NULL, SOCK_CLOEXEC);
                allowed[slot] = listeners->all[i].allowed;
            }
        }
    }
    return NULL;
}

int chaos_listeners_start(chaos_listeners *listeners)
{
    pthread_t thread;
    int r = pthread_create(&thread, NULL, serve, listeners);
    return r != 0 ? -r : -pthread_detach(thread);
}

bool chaos_listeners_heard(chaos_listeners *listeners, const char *text, int patience_ms)
{
    for (uint64_t until_ns = asb_deadline_ns(patience_ms);; poll(NULL, 0, 5)) {
        pthread_mutex_lock(&listeners->lock);
        bool heard =
            memmem(asb_buf_str(&listeners->heard), listeners->heard.size, text, strlen(text));
        pthread_mutex_unlock(&listeners->lock);
        if (heard || asb_now_ns() >= until_ns)
            return heard;
    }
}
