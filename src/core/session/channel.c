/* The host's end of one channel: its queue of frames and its two windows. */
#include <endian.h>

#include "core/session/session.h"

/* The guest allows itself fewer, but it closes a connection before we do. */
enum { ACCEPTED_MAX = 256 };

/* Far above what data may queue, so only a guest that provokes answers and reads none gets here. */
static const size_t backlog_limit = 64 * ASB_MIB;

static asb_channel *new_channel(asb_session *session, uint32_t id)
{
    asb_channel *channel = malloc(sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (asb_channel){
        .next = session->channels,
        .session = session,
        .id = id,
        .changed = PTHREAD_COND_INITIALIZER,
        .credit = ASB_WINDOW,
        .watches = { { .fd = -1 }, { .fd = -1 }, { .fd = -1 } },
    };
    session->accepted_count += id >= ASB_GUEST_CHANNEL;
    return session->channels = channel;
}

void asb_channel_free(asb_channel *channel)
{
    asb_session *session = channel->session;
    asb_channel **slot = &session->channels;
    while (*slot != channel)
        slot = &(*slot)->next;
    *slot = channel->next;
    session->accepted_count -= channel->id >= ASB_GUEST_CHANNEL;
    pthread_cond_destroy(&channel->changed);
    asb_buf_free(&channel->inbox);
    asb_buf_free(&channel->reading);
    free(channel);
}

int asb_channel_open_locked(asb_session *session, asb_frame_type type, const asb_buf *body,
                            const asb_channel_ops *ops, void *owner, asb_channel **ret)
{
    if (session->ended)
        return -EPIPE;
    session->last_id = session->last_id % (ASB_GUEST_CHANNEL - 1) + 1;
    asb_channel *channel = new_channel(session, session->last_id);
    if (!channel)
        return -ENOMEM;
    channel->ops = ops;
    channel->owner = owner;
    *ret = channel;
    asb_session_send(session, channel->id, type, body->data, body->size);
    if (ops && ops->service)
        asb_session_wake(session);
    return 0;
}

int asb_channel_open(asb_session *session, asb_frame_type type, const asb_buf *body,
                     const asb_channel_ops *ops, void *owner, asb_channel **ret)
{
    if (body->failed)
        return -ENOMEM;
    if (body->size > ASB_FRAME_MAX)
        return -E2BIG;
    pthread_mutex_lock(&session->lock);
    int r = asb_channel_open_locked(session, type, body, ops, owner, ret);
    pthread_mutex_unlock(&session->lock);
    return r;
}

static bool is_over(const asb_channel *channel)
{
    return channel->ended || channel->session->ended;
}

static void give_credit(asb_channel *channel, size_t size)
{
    channel->owed += size;
    if (channel->owed < ASB_WINDOW / 4 || channel->ended)
        return;
    /* A guest that reads none of its credit could otherwise make us queue it without end. */
    if (channel->session->out.size > backlog_limit)
        asb_session_lose(channel->session, -ENOBUFS, "the sandbox stopped reading");
    uint32_t credit = htobe32((uint32_t)ASB_TAKE(channel->owed, 0));
    asb_session_send(channel->session, channel->id, ASB_F_CREDIT, &credit, sizeof credit);
}

static void accept_channel(asb_session *session, asb_frame *frame)
{
    uint32_t index = asb_get_u32(&frame->body);
    if (!session->accept || frame->channel < ASB_GUEST_CHANNEL ||
        session->out.size > backlog_limit) {
        asb_session_lose(session, -EPROTO, "the sandbox opened a channel that it may not");
        return;
    }
    asb_channel *channel = NULL;
    if (session->accepted_count < ACCEPTED_MAX)
        channel = new_channel(session, frame->channel);
    if (channel && session->accept(session->accept_userdata, index, channel) == 0)
        return;
    asb_session_send(session, frame->channel, ASB_F_CANCEL, NULL, 0);
    if (channel)
        asb_channel_free(channel);
}

static void queue(asb_channel *channel, const asb_frame *frame)
{
    size_t start = asb_frame_begin(&channel->inbox, frame->channel, frame->type);
    asb_buf_add(&channel->inbox, frame->body.at, frame->body.left);
    asb_frame_end(&channel->inbox, start, NULL);
    channel->unread += ASB_FRAME_HEADER + frame->body.left;
    if (channel->inbox.failed)
        asb_session_lose(channel->session, -ENOMEM, "out of memory on the host");
    /* The guest may start a frame with one byte of credit, and END needs none. */
    else if (channel->unread > ASB_WINDOW + 2 * ASB_CHUNK)
        asb_session_lose(channel->session, -EPROTO, "the sandbox overran its window");
}

void asb_channel_deliver(asb_session *session, asb_frame *frame)
{
    asb_channel *channel = session->channels;
    while (channel && channel->id != frame->channel)
        channel = channel->next;
    if (!channel && frame->type == ASB_F_ACCEPT)
        accept_channel(session, frame);
    if (!channel || channel->ended)
        return;
    if (channel->ops && channel->ops->relay) {
        channel->ops->relay(channel->owner, frame);
        return;
    }
    if (frame->type == ASB_F_CREDIT) {
        channel->credit += asb_get_u32(&frame->body);
        channel->credit = ASB_MIN(channel->credit, (int64_t)ASB_WINDOW);
        pthread_cond_broadcast(&channel->changed);
        return;
    }
    size_t size = ASB_FRAME_HEADER + frame->body.left;
    channel->ended = frame->type == ASB_F_END;
    if (!channel->detached && (!channel->ops || channel->ops->filter(channel->owner, frame))) {
        queue(channel, frame);
        size -= ASB_FRAME_HEADER + frame->body.left;
    }
    give_credit(channel, size);
    pthread_cond_broadcast(&channel->changed);
    if (channel->detached && channel->ended)
        asb_channel_free(channel);
}

static int await_frame(asb_channel *channel, uint64_t deadline_ns)
{
    bool in_time = true;
    while (channel->unread == 0) {
        if (is_over(channel))
            return -EPIPE;
        if (!in_time)
            return -ETIMEDOUT;
        in_time = asb_session_wait(channel->session, &channel->changed, deadline_ns);
    }
    return 0;
}

/* The frame points into `reading`, which new frames do not touch: they go to `inbox`. */
static int take_frame(asb_channel *channel, asb_frame *ret)
{
    if (channel->reading_at == channel->reading.size) {
        asb_buf_truncate(&channel->reading, 0);
        channel->inbox = ASB_TAKE(channel->reading, channel->inbox);
        channel->reading_at = 0;
    }
    asb_reader in = { (const uint8_t *)channel->reading.data + channel->reading_at,
                      channel->reading.size - channel->reading_at, false };
    if (asb_frame_read(&in, NULL, ret) < 0)
        return -EPIPE;
    const size_t size = ASB_FRAME_HEADER + ret->body.left;
    channel->reading_at += size;
    channel->unread -= size;
    give_credit(channel, size);
    return 0;
}

int asb_channel_next(asb_channel *channel, uint64_t deadline_ns, asb_frame *ret)
{
    pthread_mutex_lock(&channel->session->lock);
    int r = await_frame(channel, deadline_ns);
    if (r == 0)
        r = take_frame(channel, ret);
    pthread_mutex_unlock(&channel->session->lock);
    return r;
}

size_t asb_channel_room(const asb_channel *channel)
{
    if (channel->credit <= 0 || channel->session->ended || !asb_session_has_room(channel->session))
        return 0;
    return ASB_MIN((size_t)channel->credit, (size_t)ASB_CHUNK);
}

size_t asb_channel_offer(asb_channel *channel, const void *data, size_t size)
{
    size_t sent = 0;
    while (sent < size) {
        const size_t room = asb_channel_room(channel);
        if (room == 0)
            break;
        const size_t step = ASB_MIN(room, size - sent);
        asb_session_send(channel->session, channel->id, ASB_F_DATA, (const char *)data + sent,
                         step);
        channel->credit -= (int64_t)step;
        sent += step;
    }
    return sent;
}

int asb_channel_write(asb_channel *channel, const void *data, size_t size, uint64_t deadline_ns)
{
    asb_session *session = channel->session;
    int r = 0;
    pthread_mutex_lock(&session->lock);
    bool in_time = true;
    for (size_t sent = 0; r == 0 && sent < size;) {
        if (is_over(channel))
            r = -EPIPE;
        else if (asb_channel_room(channel) > 0)
            sent += asb_channel_offer(channel, (const char *)data + sent, size - sent);
        else if (!in_time)
            r = -ETIMEDOUT;
        else
            in_time = asb_session_wait(session, &channel->changed, deadline_ns);
    }
    pthread_mutex_unlock(&session->lock);
    return r;
}

int asb_channel_splice(asb_channel *channel, int pipe_fd, size_t size)
{
    asb_session *session = channel->session;
    pthread_mutex_lock(&session->lock);
    while (size > 0 && !is_over(channel)) {
        size_t step = ASB_MIN(asb_channel_room(channel), size);
        if (step == 0) {
            asb_session_wait(session, &channel->changed, ASB_NEVER);
            continue;
        }
        asb_session_send_piped(session, channel->id, pipe_fd, step);
        channel->credit -= (int64_t)step;
        size -= step;
    }
    pthread_mutex_unlock(&session->lock);
    if (size > 0)
        return -EPIPE;
    return 0;
}

int asb_channel_tell(asb_channel *channel, asb_frame_type type, const uint32_t *numbers,
                     size_t count)
{
    asb_session *session = channel->session;
    uint32_t body[4];
    count = ASB_MIN(count, ASB_COUNT(body));
    for (size_t i = 0; i < count; i++)
        body[i] = htobe32(numbers[i]);
    pthread_mutex_lock(&session->lock);
    const bool over = is_over(channel);
    if (!over)
        asb_session_send(session, channel->id, type, body, count * sizeof *body);
    pthread_mutex_unlock(&session->lock);
    if (over)
        return -EPIPE;
    return 0;
}

void asb_channel_detach_locked(asb_channel *channel)
{
    channel->detached = true;
    channel->ops = NULL;
    give_credit(channel, ASB_TAKE(channel->unread, 0));
    if (is_over(channel))
        asb_channel_free(channel);
}

void asb_channel_detach(asb_channel *channel)
{
    asb_session *session = channel->session;
    pthread_mutex_lock(&session->lock);
    asb_channel_detach_locked(channel);
    pthread_mutex_unlock(&session->lock);
}

void asb_channel_close(asb_channel *channel)
{
    if (!channel)
        return;
    asb_channel_tell(channel, ASB_F_CANCEL, NULL, 0);
    asb_channel_detach(channel);
}
