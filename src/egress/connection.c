/* Bounded, cancellable I/O on one connection from a sandbox. */
#include "egress/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"

enum { CHECK_CLIENT_MS = 1000, LINGER_MS = 2000 };

void asb_connection_init(asb_connection *c, const asb_routes *routes, int stop_fd,
                         asb_egress_client *stream)
{
    c->routes = routes;
    c->stop_fd = stop_fd;
    c->server_fd = -1;
    c->stream = stream;
    c->sending = NULL;
    c->by_door = false;
    c->ended_writing = false;
    c->give_up_ns = ASB_NEVER;
    c->client.unread = (asb_span){ c->client.buffer, 0 };
    c->server.unread = (asb_span){ c->server.buffer, 0 };
    c->request = (asb_http_request){ 0 };
}

int asb_connection_wait(asb_connection *c, int fd, short events, int timeout_ms)
{
    struct pollfd fds[] = { { .fd = c->stop_fd, .events = POLLIN },
                            { .fd = fd, .events = events } };

    int ready = (int)TEMP_FAILURE_RETRY(poll(fds, ASB_COUNT(fds), timeout_ms));
    if (ready <= 0)
        return ready < 0 ? -errno : -ETIMEDOUT;
    return fds[0].revents ? -ECANCELED : 0;
}

static ssize_t read_server(asb_connection *c, char *out, size_t size, int timeout_ms)
{
    ssize_t got;

    while ((got = recv(c->server_fd, out, size, 0)) < 0) {
        int r = errno == EAGAIN ? asb_connection_wait(c, c->server_fd, POLLIN, timeout_ms) : -errno;
        if (r < 0)
            return r;
    }
    return got;
}

int asb_connection_receive(asb_connection *c, asb_peer *peer, int timeout_ms)
{
    char *end = peer->buffer + peer->unread.len;
    size_t room = sizeof peer->buffer - peer->unread.len;

    if (room == 0)
        return -EMSGSIZE;
    peer->unread.at = memmove(peer->buffer, peer->unread.at, peer->unread.len);
    ssize_t got = peer == &c->client ? c->stream->read(c->stream, end, room, timeout_ms)
                                     : read_server(c, end, room, timeout_ms);
    if (got <= 0)
        return got == 0 ? -ENODATA : (int)got;
    peer->unread.len += (size_t)got;
    return 0;
}

static int discard_input(asb_connection *c, int timeout_ms)
{
    c->client.unread.len = 0;
    return asb_connection_receive(c, &c->client, timeout_ms);
}

bool asb_connection_abandoned(asb_connection *c)
{
    int r = c->request.body.state == ASB_BODY_DONE ? discard_input(c, 0) : 0;

    if (r == -ENODATA && c->give_up_ns == ASB_NEVER)
        c->give_up_ns = asb_deadline_ns(ASB_CLIENT_TIMEOUT_MS);
    return r == -EPIPE || asb_now_ns() >= c->give_up_ns;
}

int asb_connection_await_server(asb_connection *c)
{
    int r;

    do
        r = asb_connection_receive(c, &c->server, CHECK_CLIENT_MS);
    while (r == -ETIMEDOUT && !asb_connection_abandoned(c));
    return r;
}

static int write_server(asb_connection *c, asb_span data)
{
    while (data.len > 0) {
        ssize_t sent = send(c->server_fd, data.at, data.len, MSG_NOSIGNAL);
        if (sent >= 0) {
            data = (asb_span){ data.at + sent, data.len - (size_t)sent };
            continue;
        }
        int r = errno == EAGAIN ? asb_connection_wait(c, c->server_fd, POLLOUT, ASB_WAIT_FOREVER)
                                : -errno;
        if (r < 0)
            return r;
    }
    return 0;
}

int asb_connection_send(asb_connection *c, asb_peer *peer, asb_span data)
{
    if (peer == &c->server)
        return write_server(c, data);
    c->give_up_ns = ASB_NEVER;
    return data.len > 0 ? c->stream->write(c->stream, data.at, data.len) : 0;
}

int asb_connection_send_chunk(asb_connection *c, asb_peer *peer, asb_span data)
{
    ASB_AUTO_BUF asb_buf chunk = { 0 };

    asb_buf_printf(&chunk, "%zx\r\n", data.len);
    asb_buf_add(&chunk, data.at, data.len);
    asb_buf_add_str(&chunk, "\r\n");
    return asb_connection_send_buf(c, peer, &chunk);
}

int asb_connection_send_buf(asb_connection *c, asb_peer *peer, const asb_buf *buf)
{
    return buf->failed ? -ENOMEM : asb_connection_send(c, peer, (asb_span){ buf->data, buf->size });
}

void asb_connection_sent_all(asb_connection *c)
{
    if (c->sending)
        atomic_fetch_sub(ASB_TAKE(c->sending, NULL), 1);
}

void asb_connection_end_writing(asb_connection *c)
{
    if (!ASB_TAKE(c->ended_writing, true))
        c->stream->end_writing(c->stream);
}

int asb_connection_read_head(asb_connection *c, asb_peer *peer, asb_span *ret)
{
    ssize_t len;

    while ((len = asb_http_head_length(peer->unread.at, peer->unread.len)) == -EAGAIN) {
        int r = peer == &c->server ? asb_connection_await_server(c)
                                   : asb_connection_receive(c, peer, ASB_CLIENT_TIMEOUT_MS);
        if (r < 0)
            return r;
    }
    if (len < 0)
        return (int)len;
    *ret = (asb_span){ peer->unread.at, (size_t)len };
    peer->unread = (asb_span){ ret->at + len, peer->unread.len - ret->len };
    return 0;
}

int asb_connection_read_body(asb_connection *c, size_t max, asb_span *ret)
{
    int r = 0;

    if (c->request.expects_continue) {
        c->request.expects_continue = false;
        r = asb_connection_send(c, &c->client, asb_span_of("HTTP/1.1 100 Continue\r\n\r\n"));
    }
    while (r == 0 &&
           (r = asb_http_body_decode(&c->request.body, &c->client.unread, max, ret)) == -EAGAIN)
        r = asb_connection_receive(c, &c->client, ASB_CLIENT_TIMEOUT_MS);
    return r;
}

int asb_connection_read_request(asb_connection *c, const char *gateway)
{
    asb_egress_decision decision = { .gateway = gateway };
    asb_span head = { 0 };

    int r = asb_connection_read_head(c, &c->client, &head);
    if (r == -EMSGSIZE) {
        decision.reason = "the request's head is longer than 32 KiB";
        asb_connection_refuse(c, 431, &decision);
    }
    if (r < 0)
        return r;

    head.at = memcpy(c->head, head.at, head.len);
    decision.reason = asb_http_parse_request(head, &c->request);
    if (!decision.reason)
        return 0;
    asb_connection_refuse(c, 400, &decision);
    return -EINVAL;
}

/* The status line has the message too: of a failed CONNECT, clients show nothing else. */
void asb_connection_answer(asb_connection *c, int status, const char *message)
{
    ASB_AUTO_BUF asb_buf answer = { 0 };

    if (c->by_door)
        return;
    asb_buf_printf(&answer,
                   "HTTP/1.1 %d agent-sandbox: %s\r\n"
                   "Content-Type: text/plain\r\n"
                   "Content-Length: %zu\r\n"
                   "Connection: close\r\n\r\n"
                   "agent-sandbox: %s\n",
                   status, message, strlen("agent-sandbox: \n") + strlen(message), message);
    asb_connection_send_buf(c, &c->client, &answer);
}

void asb_connection_refuse(asb_connection *c, int status, const asb_egress_decision *decision)
{
    c->report(c, decision);
    asb_connection_answer(c, status, decision->reason);
}

int asb_connection_allow(asb_connection *c, asb_egress_decision decision)
{
    decision.allowed = true;
    int r = c->report(c, &decision);
    if (r < 0 && c->request.method.len > 0)
        asb_connection_answer(c, 503, "the audit log cannot be written");
    return r;
}

void asb_connection_close(asb_connection *c)
{
    uint64_t deadline_ns = asb_deadline_ns(LINGER_MS);

    asb_closep(&c->server_fd);
    asb_connection_sent_all(c);
    asb_connection_end_writing(c);
    /* Closing on a client that is still sending would reset it, and destroy our answer. */
    while (asb_now_ns() < deadline_ns && discard_input(c, asb_timeout_ms(deadline_ns)) == 0)
        continue;
    c->stream->close(c->stream);
}
