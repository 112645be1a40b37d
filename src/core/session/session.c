/* The host's end of the stream to one guest. */
#include "core/session/session.h"

#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/io.h"

/* A larger body is not worth copying to save the guest a wake-up. */
enum { CORKED_MAX = 16 << 10 };

static const uint64_t ping_period_ns = 5 * ASB_SECOND;
static const size_t backlog_max = 2 * ASB_MIB;

void asb_session_init(asb_session *session)
{
    *session = (asb_session){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .stream_fd = -1,
        .cancel_fd = -1,
        .wake_fd = -1,
        .ends_ns = ASB_NEVER,
    };
}

void asb_session_destroy(asb_session *session)
{
    while (session->channels)
        asb_channel_free(session->channels);
    asb_closep(&session->wake_fd);
    asb_buf_free(&session->in);
    asb_buf_free(&session->out);
    pthread_cond_destroy(&session->changed);
    pthread_mutex_destroy(&session->lock);
}

void asb_session_wake(asb_session *session)
{
    if (session->threaded)
        eventfd_write(session->wake_fd, 1);
}

static void tell_everyone(asb_session *session)
{
    pthread_cond_broadcast(&session->changed);
    for (asb_channel *channel = session->channels; channel; channel = channel->next)
        pthread_cond_broadcast(&channel->changed);
}

bool asb_session_has_room(const asb_session *session)
{
    return session->out.size - session->out_at < backlog_max;
}

/* Only reading ends a session: after a failed write the guest's last words may still be unread. */
static void flush(asb_session *session)
{
    asb_buf *out = &session->out;
    bool had_room = asb_session_has_room(session);
    if (session->out_at == out->size)
        return;
    ssize_t sent = send(session->stream_fd, out->data + session->out_at,
                        out->size - session->out_at, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        session->out_at += (size_t)sent;
    else if (errno != EAGAIN && errno != EINTR)
        session->out_at = out->size;
    if (session->out_at >= out->size - session->out_at)
        asb_buf_drop(out, ASB_TAKE(session->out_at, 0));
    if (!had_room && asb_session_has_room(session))
        tell_everyone(session);
}

void asb_session_flush(asb_session *session)
{
    flush(session);
}

void asb_session_send(asb_session *session, uint32_t channel, asb_frame_type type, const void *body,
                      size_t size)
{
    if (session->ended)
        return;
    const uint32_t header[] = { htobe32((uint32_t)size), htobe32(channel), htobe32(type) };
    struct iovec parts[] = { { (void *)header, sizeof header }, { (void *)body, size } };
    /* With nothing queued before it, as much as the stream takes goes with no copy. */
    const bool idle = session->out_at == session->out.size;
    size_t skip = 0;
    if (idle && (!session->corked || size > CORKED_MAX)) {
        const struct msghdr message = { .msg_iov = parts, .msg_iovlen = ASB_COUNT(parts) };
        const ssize_t sent = sendmsg(session->stream_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent > 0)
            skip = (size_t)sent;
    }
    for (size_t i = 0; i < ASB_COUNT(parts); i++) {
        if (skip < parts[i].iov_len)
            asb_buf_add(&session->out, (char *)parts[i].iov_base + skip, parts[i].iov_len - skip);
        skip -= ASB_MIN(skip, parts[i].iov_len);
    }
    if ((idle && session->out_at < session->out.size) || session->out.failed)
        asb_session_wake(session);
}

void asb_session_send_piped(asb_session *session, uint32_t channel, int pipe_fd, size_t size)
{
    const uint32_t header[] = { htobe32((uint32_t)size), htobe32(channel), htobe32(ASB_F_DATA) };
    asb_buf *out = &session->out;
    asb_buf_add(out, header, sizeof header);
    flush(session);
    if (session->out_at == out->size && !out->failed) {
        ssize_t moved = splice(pipe_fd, NULL, session->stream_fd, NULL, size, SPLICE_F_NONBLOCK);
        if (moved > 0)
            size -= (size_t)moved;
    }
    if (size == 0)
        return;
    char *room = asb_buf_reserve(out, size);
    if (room && asb_read_exact(pipe_fd, room, size) == 0)
        asb_buf_commit(out, size);
    else
        out->failed = true;
    asb_session_wake(session);
}

void asb_session_end(asb_session *session, const asb_error *why, bool lost)
{
    if (session->ended)
        return;
    if (session->stream_fd >= 0 && !session->out.failed) {
        asb_session_send(session, 0, ASB_F_BYE, NULL, 0);
        flush(session);
    }
    if (session->stream_fd >= 0)
        shutdown(session->stream_fd, SHUT_WR);
    session->ended = true;
    session->lost = lost;
    session->failure = *why;
    tell_everyone(session);
    asb_session_wake(session);
}

void asb_session_lose(asb_session *session, int code, const char *why)
{
    asb_error error;
    asb_error_set(&error, session->ready ? ASB_ERROR_CLOSED : ASB_ERROR_FAILED, code, false, NULL,
                  "%s", why);
    asb_session_end(session, &error, true);
}

/* Every field is the guest's to choose, so each is bounded. asb_error_set() escapes the text. */
static void take_last_words(asb_session *session, asb_reader *body)
{
    uint32_t kind = asb_get_u32(body);
    uint32_t code = asb_get_u32(body);
    const char *message = asb_get_str(body);
    const char *hint = asb_get_str(body);
    /* Once a program may have run, nothing can pass for a refusal to run it. */
    if (session->ready)
        kind = ASB_ERROR_CLOSED;
    else if (kind > ASB_ERROR_REFUSED)
        kind = ASB_ERROR_FAILED;
    if (code == 0 || code > ASB_ERRNO_MAX)
        code = EIO;
    if (!*message)
        message = "the guest gave up";
    asb_error error;
    asb_error_set(&error, kind, -(int)code, false, hint, "%s", message);
    asb_session_end(session, &error, false);
}

static void dispatch(asb_session *session, asb_frame *frame)
{
    if (frame->type == ASB_F_FATAL) {
        take_last_words(session, &frame->body);
    } else if (!session->ready) {
        session->ready =
            frame->type == ASB_F_READY && asb_get_u32(&frame->body) == ASB_PROTOCOL_VERSION;
        if (!session->ready)
            asb_session_lose(session, -EPROTO, "the guest did not answer as this version's does");
    } else if (frame->type != ASB_F_PING) {
        asb_channel_deliver(session, frame);
    }
}

/* Adds what the stream has to `in`. Returns -EPIPE at its end. */
static int read_stream(asb_session *session)
{
    /* Small until the guest has much to say, because most sandboxes never do. */
    enum { FIRST_STEP = 4096 };
    const size_t spare = session->in.capacity - session->in.size;
    const size_t step = spare > FIRST_STEP ? spare - 1 : FIRST_STEP;
    char *room = asb_buf_reserve(&session->in, step);
    if (!room)
        return -ENOMEM;
    const int got = asb_checked(recv(session->stream_fd, room, step, MSG_DONTWAIT));
    if (got == -EAGAIN || got == -EINTR)
        return -EAGAIN;
    if (got <= 0)
        return -EPIPE;
    asb_buf_commit(&session->in, (size_t)got);
    return 0;
}

static void dispatch_frames(asb_session *session)
{
    asb_reader in = { (const uint8_t *)session->in.data, session->in.size, false };
    while (!session->ended) {
        asb_frame frame;
        int r = asb_frame_read(&in, &session->seal, &frame);
        if (r == -EAGAIN)
            break;
        if (r < 0)
            asb_session_lose(session, r, "the sandbox sent a forged or malformed frame");
        else
            dispatch(session, &frame);
    }
    asb_buf_drop(&session->in, session->in.size - in.left);
}

static void receive(asb_session *session)
{
    int r = read_stream(session);
    if (r == -EAGAIN)
        return;
    if (r < 0) {
        asb_session_lose(session, r,
                         session->ready ? "the sandbox ended unexpectedly"
                                        : "the sandbox ended before it was ready");
        return;
    }
    session->heard_ns = asb_now_ns();
    dispatch_frames(session);
}

static uint64_t keep_time(asb_session *session)
{
    uint64_t now = asb_now_ns();
    if (session->out.failed)
        asb_session_lose(session, -ENOMEM, "out of memory on the host");
    if (now >= session->ends_ns)
        asb_session_lose(session, -ETIME, "the sandbox reached the end of its lifetime");
    if (!session->remote || !session->ready)
        return session->ends_ns;
    if (now >= session->ping_ns) {
        if (now >= session->heard_ns + ASB_PATIENCE_MS * ASB_MS)
            asb_session_lose(session, -ETIMEDOUT, "the sandbox stopped answering");
        asb_session_send(session, 0, ASB_F_PING, NULL, 0);
        session->ping_ns = now + ping_period_ns;
    }
    return ASB_MIN(session->ends_ns, session->ping_ns);
}

enum { STREAM, WAKE, CANCEL, OWN_WATCHES };

/* Asked with the lock held: another job's descriptor may have been bound during a poll(). */
static bool is_cancelled(const asb_session *session)
{
    struct pollfd cancel = { session->cancel_fd, POLLIN | POLLRDHUP, 0 };
    return poll(&cancel, 1, 0) > 0;
}

/* Lets each channel do its work, and gathers what they want watched. */
static uint64_t service_channels(asb_session *session, asb_buf *watches)
{
    uint64_t wake_ns = ASB_NEVER;
    for (asb_channel *channel = session->channels; channel; channel = channel->next) {
        channel->watch_slot = 0;
        if (!channel->ops || !channel->ops->service || channel->ended)
            continue;
        uint64_t wanted_ns = channel->ops->service(channel->owner);
        wake_ns = ASB_MIN(wake_ns, wanted_ns);
        channel->watch_slot = (int)(watches->size / sizeof(struct pollfd));
        asb_buf_add(watches, channel->watches, sizeof channel->watches);
    }
    return wake_ns;
}

/* One turn: waits, without the lock, for something to do, and does it. */
static void pump(asb_session *session, uint64_t deadline_ns)
{
    const struct pollfd own[OWN_WATCHES] = { { session->stream_fd, POLLIN, 0 },
                                             { session->wake_fd, POLLIN, 0 },
                                             { session->cancel_fd, POLLIN | POLLRDHUP, 0 } };
    ASB_AUTO_BUF asb_buf watches = { 0 };
    asb_buf_add(&watches, own, sizeof own);
    uint64_t timer_ns = keep_time(session), service_ns = service_channels(session, &watches);
    if (watches.failed)
        asb_session_lose(session, -ENOMEM, "out of memory on the host");
    if (session->ended)
        return;
    struct pollfd *fds = (struct pollfd *)(void *)watches.data;
    if (session->corked)
        flush(session);
    if (session->out_at < session->out.size)
        fds[STREAM].events |= POLLOUT;
    timer_ns = ASB_MIN(timer_ns, service_ns);

    pthread_mutex_unlock(&session->lock);
    poll(fds, watches.size / sizeof *fds, asb_timeout_ms(ASB_MIN(timer_ns, deadline_ns)));
    pthread_mutex_lock(&session->lock);

    eventfd_t ignored;
    if (fds[WAKE].revents)
        eventfd_read(session->wake_fd, &ignored);
    if (fds[CANCEL].revents && is_cancelled(session)) {
        asb_error error;
        (void)asb_cancelled(&error);
        asb_session_end(session, &error, false);
    }
    for (asb_channel *channel = session->channels; channel; channel = channel->next)
        if (channel->watch_slot > 0)
            memcpy(channel->watches, &fds[channel->watch_slot], sizeof channel->watches);
    if (!session->ended && fds[STREAM].revents & POLLOUT)
        flush(session);
    if (!session->ended && fds[STREAM].revents & ~POLLOUT)
        receive(session);
}

bool asb_session_wait(asb_session *session, pthread_cond_t *changed, uint64_t deadline_ns)
{
    if (!session->threaded) {
        pump(session, deadline_ns);
    } else if (deadline_ns == ASB_NEVER) {
        pthread_cond_wait(changed, &session->lock);
    } else if (deadline_ns > asb_now_ns()) {
        const struct timespec until = { (time_t)(deadline_ns / ASB_SECOND),
                                        (long)(deadline_ns % ASB_SECOND) };
        pthread_cond_clockwait(changed, &session->lock, CLOCK_MONOTONIC, &until);
    }
    return deadline_ns == ASB_NEVER || asb_now_ns() < deadline_ns;
}

int asb_session_greet(asb_session *session, const asb_buf *greeting, uint64_t deadline_ns)
{
    pthread_mutex_lock(&session->lock);
    asb_buf_add(&session->out, greeting->data, greeting->size);
    flush(session);
    while (!session->ready && !session->ended)
        if (!asb_session_wait(session, &session->changed, deadline_ns) && !session->ready)
            asb_session_lose(session, -ETIMEDOUT, "the sandbox did not start in time");
    int r = 0;
    if (session->ended)
        r = session->failure.code;
    pthread_mutex_unlock(&session->lock);
    return r;
}

static void *drive(void *userdata)
{
    asb_session *session = userdata;
    pthread_mutex_lock(&session->lock);
    while (!session->ended)
        pump(session, ASB_NEVER);
    pthread_mutex_unlock(&session->lock);
    return NULL;
}

int asb_session_start_thread(asb_session *session)
{
    session->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (session->wake_fd < 0)
        return asb_errno();
    /* The host's signals are for the host's own threads. */
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setstacksize(&attributes, 512 * ASB_KIB);
    session->threaded = true;
    int r = -pthread_create(&session->thread, &attributes, drive, session);
    pthread_attr_destroy(&attributes);
    if (r < 0)
        session->threaded = false;
    return r;
}

void asb_session_stop(asb_session *session, const asb_error *why)
{
    pthread_mutex_lock(&session->lock);
    asb_session_end(session, why, false);
    pthread_mutex_unlock(&session->lock);
    if (session->threaded)
        pthread_join(session->thread, NULL);
}
