/*
 * Only channel numbers change on the way. Credit passes from end to end, so the guest sees a slow
 * client as it would a slow host, and the holder keeps at most a window for each channel. The
 * guest is held to that window here as in any session. The session's lock guards all of a client
 * but `in`.
 */
#include "sandbox/named/relay.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include "sandbox/handle.h"

enum { READ_STEP = 2 * ASB_CHUNK, NO_ROOM_MS = 10, FAREWELL_MS = 2000 };

typedef struct client client;

/* One of the client's channels. The guest knows it by channel->id. */
typedef struct route {
    struct route *next;
    client *client;
    uint32_t id;
    asb_channel *channel;
    bool is_command;
    bool runs_on; /* it is a command, and has all that it needs to start */
} route;

struct client {
    asb_session *session;
    int fd, wake_fd;
    asb_buf in, out;
    size_t out_at;
    route *routes;
};

/* Only reading finds that the client has gone. */
static void flush(client *c)
{
    if (c->out_at == c->out.size)
        return;
    const ssize_t sent =
        send(c->fd, c->out.data + c->out_at, c->out.size - c->out_at, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        c->out_at += (size_t)sent;
    else if (errno != EAGAIN && errno != EINTR)
        c->out_at = c->out.size;
    if (c->out_at >= c->out.size - c->out_at)
        asb_buf_drop(&c->out, ASB_TAKE(c->out_at, 0));
}

static void tell_client(client *c, uint32_t id, asb_frame_type type, const void *body, size_t size)
{
    const bool idle = c->out_at == c->out.size;
    const size_t start = asb_frame_begin(&c->out, id, type);
    asb_buf_add(&c->out, body, size);
    asb_frame_end(&c->out, start, NULL);
    if (idle && !c->out.failed)
        flush(c);
    if (c->out.failed || (idle && c->out_at < c->out.size))
        eventfd_write(c->wake_fd, 1);
}

static void remove_route(route *r)
{
    route **slot = &r->client->routes;
    while (*slot != r)
        slot = &(*slot)->next;
    *slot = r->next;
    free(r);
}

/* Credit for more than was sent is dropped, or a guest could queue it without end. */
static bool take_credit(asb_channel *channel, asb_reader body)
{
    const uint32_t credit = asb_get_u32(&body);
    if (credit == 0 || body.left > 0 || channel->credit + credit > ASB_WINDOW)
        return false;
    channel->credit += credit;
    return true;
}

static void from_guest(void *owner, const asb_frame *frame)
{
    route *r = owner;
    asb_channel *channel = r->channel;

    if (frame->type == ASB_F_CREDIT && !take_credit(channel, frame->body))
        return;
    if (frame->type != ASB_F_CREDIT)
        channel->unread += ASB_FRAME_HEADER + frame->body.left;
    if (channel->unread > ASB_WINDOW + 2 * ASB_CHUNK) {
        asb_session_lose(channel->session, -EPROTO, "the sandbox overran its window");
        return;
    }
    tell_client(r->client, r->id, frame->type, frame->body.at, frame->body.left);
    if (frame->type == ASB_F_END) {
        asb_channel_free(channel);
        remove_route(r);
    }
}

static const asb_channel_ops route_ops = { .relay = from_guest };

static bool starts_at_once(const asb_frame *frame)
{
    asb_reader body = frame->body;
    ASB_AUTO(asb_exec_free) asb_exec exec = { 0 };
    return frame->type == ASB_F_EXEC && asb_exec_read(&body, &exec) == 0 &&
           !(exec.flags & ASB_EXEC_INPUT_FILE);
}

static int open_route(client *c, const asb_frame *frame)
{
    route *r = malloc(sizeof *r);
    if (!r)
        return -ENOMEM;
    *r = (route){ c->routes, c, frame->channel, .is_command = frame->type == ASB_F_EXEC,
                  .runs_on = starts_at_once(frame) };
    const asb_buf body = { .data = (char *)frame->body.at, .size = frame->body.left };
    const int code =
        asb_channel_open_locked(c->session, frame->type, &body, &route_ops, r, &r->channel);
    if (code < 0) {
        free(r);
        return code;
    }
    c->routes = r;
    return 0;
}

/* A frame may cross its channel's END, and is then dropped. */
static void to_guest(client *c, const asb_frame *frame)
{
    route *r = c->routes;
    while (r && r->id != frame->channel)
        r = r->next;
    if (!r)
        return;
    asb_channel *channel = r->channel;
    r->runs_on |= r->is_command && frame->type == ASB_F_EOF;
    if (frame->type == ASB_F_DATA)
        channel->credit -= (int64_t)frame->body.left;
    if (frame->type == ASB_F_CREDIT) {
        asb_reader body = frame->body;
        const size_t credit = asb_get_u32(&body);
        channel->unread -= ASB_MIN(credit, channel->unread);
    }
    asb_session_send(c->session, channel->id, frame->type, frame->body.at, frame->body.left);
}

/* What speaks for the whole sandbox is the holder's alone to send. BYE is one such. */
static int from_client(client *c, const asb_frame *frame)
{
    if (frame->type == ASB_F_EXEC || frame->type == ASB_F_FILE || frame->type == ASB_F_CONNECT)
        return open_route(c, frame);
    if (frame->type < ASB_F_DATA)
        return -EPIPE;
    to_guest(c, frame);
    return 0;
}

static int receive(client *c)
{
    char *room = asb_buf_reserve(&c->in, READ_STEP);
    if (!room)
        return -ENOMEM;
    const int got = asb_checked(recv(c->fd, room, READ_STEP, MSG_DONTWAIT));
    if (got == -EAGAIN || got == -EINTR)
        return 0;
    if (got <= 0)
        return -EPIPE;
    asb_buf_commit(&c->in, (size_t)got);

    asb_reader in = { (const uint8_t *)c->in.data, c->in.size, false };
    int r = 0;
    pthread_mutex_lock(&c->session->lock);
    while (r == 0) {
        asb_frame frame;
        r = asb_frame_read(&in, NULL, &frame);
        if (r == 0)
            r = from_client(c, &frame);
    }
    pthread_mutex_unlock(&c->session->lock);
    asb_buf_drop(&c->in, c->in.size - in.left);
    return r == -EAGAIN ? 0 : r;
}

/* One wait, and the work that it brings. False when there is no more to relay. */
static bool take_turn(client *c, int ended_fd)
{
    pthread_mutex_lock(&c->session->lock);
    if (!c->out.failed)
        flush(c);
    const bool failed = c->out.failed;
    const bool has_output = c->out_at < c->out.size;
    const bool has_room = asb_session_has_room(c->session);
    pthread_mutex_unlock(&c->session->lock);
    if (failed)
        return false;

    enum { READING, WRITING, WAKE, ENDED };
    struct pollfd fds[] = { [READING] = { has_room ? c->fd : -1, POLLIN, 0 },
                            [WRITING] = { has_output ? c->fd : -1, POLLOUT, 0 },
                            [WAKE] = { c->wake_fd, POLLIN, 0 },
                            [ENDED] = { ended_fd, POLLIN, 0 } };
    poll(fds, ASB_COUNT(fds), has_room ? -1 : NO_ROOM_MS);
    if (fds[WAKE].revents)
        eventfd_read(c->wake_fd, &(eventfd_t){ 0 });
    if (fds[ENDED].revents)
        return false;
    return !fds[READING].revents || receive(c) == 0;
}

/* EOF would make a whole file of half an upload, or of half a command's input file. */
static void abandon_routes(client *c)
{
    pthread_mutex_lock(&c->session->lock);
    while (c->routes) {
        route *r = ASB_TAKE(c->routes, c->routes->next);
        const asb_frame_type last = r->runs_on ? ASB_F_EOF : ASB_F_CANCEL;
        asb_session_send(c->session, r->channel->id, last, NULL, 0);
        asb_channel_detach_locked(r->channel);
        free(r);
    }
    pthread_mutex_unlock(&c->session->lock);
}

/* Tells the client why the sandbox ended, as a guest would. */
static void say_farewell(client *c, const asb_error *why)
{
    ASB_AUTO_BUF asb_buf body = { 0 };
    asb_put_u32(&body, why->kind);
    asb_put_u32(&body, (uint32_t)-why->code);
    asb_put_str(&body, why->message);
    asb_put_str(&body, why->hint);
    tell_client(c, 0, ASB_F_FATAL, body.data, body.size);

    const uint64_t deadline_ns = asb_deadline_ns(FAREWELL_MS);
    while (!c->out.failed && c->out_at < c->out.size && asb_now_ns() < deadline_ns) {
        poll(&(struct pollfd){ c->fd, POLLOUT, 0 }, 1, asb_timeout_ms(deadline_ns));
        flush(c);
    }
}

void asb_relay_client(asb_sandbox *sandbox, int client_fd, int ended_fd)
{
    ASB_AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    client c = { .session = &sandbox->session, .fd = client_fd, .wake_fd = wake_fd };

    setsockopt(client_fd, SOL_SOCKET, SO_SNDBUF, &(int){ ASB_WINDOW }, sizeof(int));
    while (wake_fd >= 0 && take_turn(&c, ended_fd)) {
    }
    abandon_routes(&c);
    if (!asb_sandbox_alive(sandbox)) {
        const asb_autopsy report = asb_sandbox_autopsy(sandbox);
        say_farewell(&c, &report.error);
    }
    asb_buf_free(&c.in);
    asb_buf_free(&c.out);
}
