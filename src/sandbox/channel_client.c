/* Reading and writing a channel as a stream of bytes. */
#include "sandbox/channel_client.h"

#include <sys/socket.h>

#include "base/io.h"
#include "core/session/session.h"

typedef struct {
    asb_egress_client client; /* first, so that its calls find the rest */
    asb_channel *channel;
    asb_reader unread; /* of the current frame */
    bool at_end;       /* the program has finished sending */
} tunnel;

static ssize_t tunnel_read(asb_egress_client *client, void *out, size_t size, int timeout_ms)
{
    tunnel *t = (tunnel *)client;
    uint64_t deadline_ns = asb_deadline_ns(timeout_ms);

    while (t->unread.left == 0) {
        asb_frame frame;
        int r = asb_channel_next(t->channel, t->at_end ? 0 : deadline_ns, &frame);
        if (r < 0)
            return r == -ETIMEDOUT && t->at_end ? 0 : r;
        if (frame.type == ASB_F_EOF) {
            t->at_end = true;
            return 0;
        }
        if (frame.type != ASB_F_DATA || t->at_end)
            return -EPIPE;
        t->unread = frame.body;
    }
    size = ASB_MIN(size, t->unread.left);
    memcpy(out, t->unread.at, size);
    t->unread.at += size;
    t->unread.left -= size;
    return (ssize_t)size;
}

static int tunnel_write(asb_egress_client *client, const void *data, size_t size)
{
    return asb_channel_write(((tunnel *)client)->channel, data, size, ASB_NEVER);
}

static int tunnel_write_from_pipe(asb_egress_client *client, int pipe_fd, size_t size)
{
    return asb_channel_splice(((tunnel *)client)->channel, pipe_fd, size);
}

static void tunnel_end_writing(asb_egress_client *client)
{
    asb_channel_tell(((tunnel *)client)->channel, ASB_F_EOF, NULL, 0);
}

static void tunnel_close(asb_egress_client *client)
{
    asb_channel_close(((tunnel *)client)->channel);
    free(client);
}

static int tunnel_reply(asb_egress_client *client, const void *data, size_t size)
{
    const asb_channel *channel = ((tunnel *)client)->channel;

    pthread_mutex_lock(&channel->session->lock);
    asb_session_send(channel->session, channel->id, ASB_F_REPLY, data, size);
    pthread_mutex_unlock(&channel->session->lock);
    return 0;
}

asb_egress_client *asb_channel_client_new(asb_channel *channel, bool is_query)
{
    tunnel *t = malloc(sizeof *t);
    if (!t)
        return NULL;
    *t = (tunnel){ .client = { .read = tunnel_read,
                               .write = is_query ? tunnel_reply : tunnel_write,
                               .write_from_pipe = tunnel_write_from_pipe,
                               .end_writing = tunnel_end_writing,
                               .close = tunnel_close },
                   .channel = channel };
    return &t->client;
}

int asb_channel_client_prepare(int stream_fd, asb_error *err)
{
    int r = asb_set_nonblocking(stream_fd);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot prepare the sandbox's stream");
    /* With a whole window in the kernel, a download is seldom queued and copied a second time. */
    setsockopt(stream_fd, SOL_SOCKET, SO_SNDBUF, &(int){ ASB_WINDOW }, sizeof(int));
    return 0;
}
