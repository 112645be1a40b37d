/* The guest's end of a channel. */
#include "core/guest/channel.h"

void guest_send_end(guest *g, uint32_t id, int error, const asb_exit *exit)
{
    size_t start = asb_frame_begin(&g->out, id, ASB_F_END);
    asb_put_u32(&g->out, (uint32_t)-error);
    if (exit)
        asb_exit_write(&g->out, exit);
    asb_frame_end(&g->out, start, &g->seal);
}

void guest_channel_finish(guest *g, guest_channel *channel, int error)
{
    guest_send_end(g, channel->id, error, NULL);
    channel->ended = channel->finished = true;
}

void *guest_channel_new(guest *g, uint32_t id, const guest_channel_ops *ops, size_t size)
{
    if (g->channel_count >= GUEST_CHANNELS_MAX) {
        guest_send_end(g, id, -EMFILE, NULL);
        return NULL;
    }
    guest_channel *channel = calloc(1, size);
    if (!channel) {
        guest_send_end(g, id, -ENOMEM, NULL);
        return NULL;
    }
    *channel = (guest_channel){ .next = g->channels,
                                .ops = ops,
                                .id = id,
                                .source_fds = { -1, -1 },
                                .credit = ASB_WINDOW,
                                .sink_fd = -1 };
    g->channels = channel;
    g->channel_count++;
    return channel;
}

void guest_channel_free(guest *g, guest_channel *channel)
{
    if (channel->ops->destroy)
        channel->ops->destroy(g, channel);
    asb_closep(&channel->source_fds[0]);
    asb_closep(&channel->source_fds[1]);
    asb_closep(&channel->sink_fd);
    asb_buf_free(&channel->inbox);
    g->channel_count--;
    free(channel);
}

/* Writes what the sink will take, gives credit for it, and returns how much that was. */
static size_t write_sink(guest *g, guest_channel *channel, const void *data, size_t size)
{
    size_t done = 0;
    while (done < size && channel->sink_fd >= 0) {
        ssize_t written = write(channel->sink_fd, (const char *)data + done, size - done);
        if (written >= 0) {
            done += (size_t)written;
        } else if (errno == EAGAIN) {
            break;
        } else if (errno != EINTR) {
            channel->sink_error = asb_errno();
            asb_closep(&channel->sink_fd);
        }
    }
    if (channel->sink_fd < 0)
        done = size;
    channel->owed += done;
    if (channel->owed >= ASB_WINDOW / 4 && !channel->ended) {
        size_t start = asb_frame_begin(&g->out, channel->id, ASB_F_CREDIT);
        asb_put_u32(&g->out, (uint32_t)ASB_TAKE(channel->owed, 0));
        asb_frame_end(&g->out, start, &g->seal);
    }
    return done;
}

void guest_channel_flush_sink(guest *g, guest_channel *channel)
{
    asb_buf *inbox = &channel->inbox;
    if (guest_channel_sink_idle(channel))
        return;
    channel->inbox_at +=
        write_sink(g, channel, inbox->data + channel->inbox_at, inbox->size - channel->inbox_at);
    if (channel->inbox_at >= inbox->size - channel->inbox_at)
        asb_buf_drop(inbox, ASB_TAKE(channel->inbox_at, 0));
}

static void receive_data(guest *g, guest_channel *channel, const asb_reader *body)
{
    size_t done = 0;
    if (guest_channel_sink_idle(channel))
        done = write_sink(g, channel, body->at, body->left);
    if (done < body->left)
        asb_buf_add(&channel->inbox, body->at + done, body->left - done);
    /* Input with a hole in it would make the result untrue, so the channel is given up. */
    if (channel->inbox.failed) {
        channel->sink_error = -ENOMEM;
        channel->cancelled = true;
    }
}

void guest_channel_receive(guest *g, guest_channel *channel, asb_frame *frame)
{
    if (frame->type == ASB_F_DATA)
        receive_data(g, channel, &frame->body);
    else if (frame->type == ASB_F_EOF)
        channel->got_eof = true;
    else if (frame->type == ASB_F_CREDIT)
        channel->credit += asb_get_u32(&frame->body);
    else if (frame->type == ASB_F_CANCEL)
        channel->cancelled = true;
    else if (channel->ops->control)
        channel->ops->control(g, channel, frame);
}

bool guest_channel_may_send(const guest *g, const guest_channel *channel)
{
    return g->out.size < GUEST_OUT_HIGH && (channel->credit > 0 || channel->ended);
}

void guest_channel_send(guest *g, guest_channel *channel, size_t start)
{
    channel->credit -= (int64_t)(g->out.size - start);
    asb_frame_end(&g->out, start, &g->seal);
}

int guest_channel_relay(guest *g, guest_channel *channel, int source, size_t max)
{
    if (channel->source_fds[source] < 0)
        return 0;
    size_t start = asb_frame_begin(&g->out, channel->id, source ? ASB_F_STDERR : ASB_F_DATA);
    max = ASB_MIN(max, (size_t)ASB_CHUNK);
    char *room = asb_buf_reserve(&g->out, max);
    int got = -EAGAIN;
    if (room)
        got = asb_checked(read(channel->source_fds[source], room, max));
    if (got > 0 && !channel->ended) {
        asb_buf_commit(&g->out, (size_t)got);
        guest_channel_send(g, channel, start);
        return got;
    }
    asb_buf_truncate(&g->out, start);
    if (got > 0)
        return got;
    if (got == -EAGAIN || got == -EINTR)
        return -EAGAIN;
    asb_closep(&channel->source_fds[source]); /* a terminal's end reads as EIO */
    return 0;
}
