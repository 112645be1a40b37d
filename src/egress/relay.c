/*
 * Carrying bytes between the two halves of a connection, through one fixed buffer each way. Each
 * direction has a thread, so that one which is stalled does not hold up the other.
 */
#include "egress/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "egress/thread.h"

enum { BURST_SIZE = 65536, BURST_PAUSE_MS = 100 };

typedef struct {
    asb_connection *c;
    asb_relay_gate *gate;
    atomic_int refusal;
    atomic_bool half_closed;
} relay;

/*
 * Once a download proves large, its pages go from socket to socket through a pipe, uncopied.
 * Returns when the server pauses or ends, with an error only if bytes were lost.
 */
static int splice_burst(asb_connection *c)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return 0;
    ASB_AUTO_CLOSE int out_fd = ends[0];
    ASB_AUTO_CLOSE int in_fd = ends[1];
    if (fcntl(in_fd, F_SETPIPE_SZ, ASB_PEER_BUFFER_SIZE) < 0)
        return 0;
    for (;;) {
        int got = asb_checked(
            splice(c->server_fd, NULL, in_fd, NULL, ASB_PEER_BUFFER_SIZE, SPLICE_F_NONBLOCK));
        if (got == -EAGAIN && asb_connection_wait(c, c->server_fd, POLLIN, BURST_PAUSE_MS) == 0)
            continue;
        int r = got > 0 ? c->stream->write_from_pipe(c->stream, out_fd, (size_t)got) : 0;
        if (got <= 0 || r < 0)
            return r;
    }
}

static int pass_on(asb_connection *c, asb_peer *from, asb_peer *to)
{
    bool large = from == &c->server && from->unread.len >= BURST_SIZE;

    int r = asb_connection_send(c, to, from->unread);
    from->unread.len = 0;
    return r == 0 && large ? splice_burst(c) : r;
}

/* An open connection may be silent for ever. A half-closed one may be all that a dead peer left. */
static int receive(relay *link, asb_peer *from)
{
    for (;;) {
        bool last_chance = link->half_closed;
        int r = asb_connection_receive(link->c, from, ASB_CLIENT_TIMEOUT_MS);
        if (r != -ETIMEDOUT || last_chance)
            return r;
    }
}

/* Returns 0 when `from` has ended in good order. */
static int copy(relay *link, asb_peer *from, asb_peer *to)
{
    int r;

    do
        r = pass_on(link->c, from, to);
    while (r == 0 && (r = receive(link, from)) == 0);
    link->half_closed = true;
    return r == -ENODATA ? 0 : r;
}

static int pass_gate(relay *link)
{
    asb_peer *client = &link->c->client;
    int r;

    while ((r = link->gate(link->c, client->unread)) == -EAGAIN) {
        r = receive(link, client);
        if (r < 0)
            return r;
    }
    link->refusal = r;
    return r;
}

static void *carry_outward(void *argument)
{
    relay *link = argument;
    asb_connection *c = link->c;

    int r = link->gate ? pass_gate(link) : 0;
    if (r == 0)
        r = copy(link, &c->client, &c->server);
    link->half_closed = true;
    /* After a failure the other thread still reads what has arrived, and then ends. */
    shutdown(c->server_fd, r == 0 || r == -ENODATA ? SHUT_WR : SHUT_RDWR);
    asb_connection_sent_all(c);
    return NULL;
}

int asb_relay(asb_connection *c, asb_relay_gate *gate)
{
    relay link = { .c = c, .gate = gate };
    pthread_t outward;

    int r = asb_thread_start(&outward, carry_outward, &link);
    if (r < 0)
        return r;
    if (copy(&link, &c->server, &c->client) < 0)
        shutdown(c->server_fd, SHUT_RDWR);
    if (link.refusal == 0)
        asb_connection_end_writing(c);
    pthread_join(outward, NULL);
    return c->ended_writing ? 0 : link.refusal;
}

void asb_relay_response(asb_connection *c)
{
    while (pass_on(c, &c->server, &c->client) == 0 && asb_connection_await_server(c) == 0)
        continue;
}
