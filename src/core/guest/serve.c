/* The guest's event loop. */
#include <poll.h>

#include "base/io.h"
#include "core/guest/channel.h"
#include "core/guest/command.h"
#include "core/guest/gate.h"
#include "core/guest/listeners.h"
#include "core/guest/suspect.h"
#include "core/guest/watchdog.h"

enum { WATCHED_MAX = 4 + ASB_LISTENERS_MAX + 3 * GUEST_CHANNELS_MAX };

static const uint64_t hello_patience_ns = 120 * ASB_SECOND, farewell_patience_ns = 5 * ASB_SECOND;

static _Noreturn void leave(guest *g, int status)
{
    guest_tear_down(g);
    _exit(status);
}

void guest_add_fatal(asb_buf *out, asb_seal *seal, const asb_error *error)
{
    size_t start = asb_frame_begin(out, 0, ASB_F_FATAL);
    asb_put_u32(out, error->kind);
    asb_put_u32(out, (uint32_t)-error->code);
    asb_put_str(out, error->message);
    asb_put_str(out, error->hint);
    asb_frame_end(out, start, seal);
}

static void flush(guest *g)
{
    if (g->out.size == 0)
        return;
    const ssize_t written = write(g->host.out_fd, g->out.data, g->out.size);
    if (written >= 0)
        asb_buf_drop(&g->out, (size_t)written);
    else if (errno != EAGAIN && errno != EINTR)
        leave(g, 0);
}

/* Engines drop what is in flight when their container exits, so this waits for the host to go. */
static _Noreturn void give_up(guest *g, const asb_error *error)
{
    guest_tear_down(g);
    guest_add_fatal(&g->out, &g->seal, error);
    for (uint64_t until_ns = asb_now_ns() + farewell_patience_ns; asb_now_ns() < until_ns;) {
        flush(g);
        struct pollfd stream[] = { { g->host.in_fd, POLLIN, 0 },
                                   { g->out.size > 0 ? g->host.out_fd : -1, POLLOUT, 0 } };
        char ignored[4096];
        if (poll(stream, 2, asb_timeout_ms(until_ns)) <= 0 || !stream[0].revents)
            continue;
        if (read(g->host.in_fd, ignored, sizeof ignored) <= 0)
            break;
    }
    _exit(1);
}

static _Noreturn void give_up_because(guest *g, asb_error_kind kind, int code, const char *why)
{
    asb_error error;
    asb_error_set(&error, kind, code, false, NULL, "%s", why);
    give_up(g, &error);
}

static void greet(guest *g, asb_frame *frame)
{
    asb_error error;
    if (frame->type != ASB_F_HELLO)
        give_up_because(g, ASB_ERROR_FAILED, -EPROTO, "the host's first frame was not HELLO");
    if (guest_set_up(g, &frame->body, &error) < 0)
        give_up(g, &error);
    g->greeted = true;
    g->ends_ns = g->setup.lifetime_ms ? asb_now_ns() + g->setup.lifetime_ms * ASB_MS : ASB_NEVER;
    size_t start = asb_frame_begin(&g->out, 0, ASB_F_READY);
    asb_put_u32(&g->out, ASB_PROTOCOL_VERSION);
    asb_frame_end(&g->out, start, &g->seal);
}

/* A frame may cross its channel's END, and is then dropped. */
static void deliver(guest *g, asb_frame *frame)
{
    guest_channel *channel = g->channels;
    while (channel && (channel->id != frame->channel || channel->ended))
        channel = channel->next;
    if (!channel)
        return;
    const guest_command *command = guest_running_command(channel);
    if (command && frame->type == ASB_F_DATA)
        guest_suspect_name(g, &command->tree);
    guest_channel_receive(g, channel, frame);
}

static void dispatch(guest *g, asb_frame *frame)
{
    switch (frame->type) {
    case ASB_F_BYE:
        leave(g, 0);
    case ASB_F_PING:
        asb_frame_end(&g->out, asb_frame_begin(&g->out, 0, ASB_F_PING), &g->seal);
        break;
    case ASB_F_LIFETIME:
        g->ends_ns = asb_now_ns() + asb_get_u64(&frame->body) * ASB_MS;
        break;
    case ASB_F_LISTEN:
        guest_listeners_add(g, &frame->body);
        break;
    case ASB_F_CONNECT:
        guest_tunnel_connect(g, frame);
        break;
    case ASB_F_EXEC:
        guest_command_start(g, frame);
        break;
    case ASB_F_FILE:
        guest_file_start(g, frame);
        break;
    case ASB_F_TEMPLATE:
    case ASB_F_CLAIM:
    case ASB_F_LIMITS:
    case ASB_F_RESET:
        if (g->host.slot)
            g->host.slot->take_frame(g, frame);
        else
            guest_send_end(g, frame->channel, -ENOTSUP, NULL);
        break;
    default:
        deliver(g, frame);
    }
}

static void receive(guest *g)
{
    /* Large reads keep a download fast. With the largest frame, this fits the room set aside. */
    enum { STEP = ASB_FRAME_MAX - ASB_CHUNK };
    char *room = asb_buf_reserve(&g->in, STEP);
    if (!room)
        leave(g, 0);
    const int got = asb_checked(read(g->host.in_fd, room, STEP));
    if (got == -EAGAIN || got == -EINTR)
        return;
    if (got <= 0)
        leave(g, 0);
    asb_buf_commit(&g->in, (size_t)got);
    g->heard_ns = asb_now_ns();

    asb_reader in = { (const uint8_t *)g->in.data, g->in.size, false };
    for (;;) {
        asb_frame frame;
        const int r = asb_frame_read(&in, NULL, &frame);
        if (r == -EAGAIN)
            break;
        if (r < 0)
            give_up_because(g, ASB_ERROR_FAILED, r, "the guest received a malformed frame");
        if (g->greeted)
            dispatch(g, &frame);
        else
            greet(g, &frame);
    }
    asb_buf_drop(&g->in, g->in.size - in.left);
}

static uint64_t check_lifetime(guest *g)
{
    uint64_t silence_ns = g->greeted ? g->setup.silence_ms * ASB_MS : hello_patience_ns;
    uint64_t silent_ns = silence_ns ? g->heard_ns + silence_ns : ASB_NEVER, now = asb_now_ns();
    if (now >= silent_ns)
        leave(g, 1);
    if (now >= g->ends_ns)
        give_up_because(g, ASB_ERROR_CLOSED, -ETIME, "the sandbox reached the end of its lifetime");
    return ASB_MIN(silent_ns, g->ends_ns);
}

static uint64_t step_channels(guest *g)
{
    uint64_t wake_ns = ASB_NEVER;
    for (guest_channel **slot = &g->channels; *slot;) {
        guest_channel *channel = *slot;
        if (!channel->finished) {
            const uint64_t wanted_ns = channel->ops->step(g, channel);
            wake_ns = ASB_MIN(wake_ns, wanted_ns);
        }
        if (channel->finished) {
            *slot = channel->next;
            guest_channel_free(g, channel);
        } else {
            slot = &channel->next;
        }
    }
    return wake_ns;
}

/* A descriptor to wait on, and whose it is: a channel's source or sink, or else a listener. */
typedef struct {
    guest_channel *channel;
    int index;
} owner;

typedef struct {
    struct pollfd fds[WATCHED_MAX];
    owner owners[WATCHED_MAX];
    size_t count;
} watch_list;

static void watch(watch_list *list, int fd, short events, guest_channel *channel, int index)
{
    list->fds[list->count] = (struct pollfd){ fd, events, 0 };
    list->owners[list->count++] = (owner){ channel, index };
}

static void watch_channel(const guest *g, watch_list *list, guest_channel *channel)
{
    for (int source = 0; source < 2; source++)
        if (channel->source_fds[source] >= 0 && guest_channel_may_send(g, channel))
            watch(list, channel->source_fds[source], POLLIN, channel, source);
    if (channel->sink_fd >= 0 && !guest_channel_sink_idle(channel))
        watch(list, channel->sink_fd, POLLOUT, channel, -1);
}

static void handle(guest *g, const owner *whose)
{
    if (!whose->channel)
        guest_tunnel_accept(g, &g->listeners[whose->index]);
    else if (whose->index < 0)
        guest_channel_flush_sink(g, whose->channel);
    else if (guest_channel_may_send(g, whose->channel))
        guest_channel_relay(g, whose->channel, whose->index, ASB_CHUNK);
}

static void wait_for_events(guest *g, uint64_t wake_ns)
{
    enum { STREAM_IN, STREAM_OUT, SIGNALS, GATE, OTHERS };
    static watch_list list;
    static size_t turn;
    list.count = 0;
    watch(&list, g->host.in_fd, POLLIN, NULL, 0);
    watch(&list, g->out.size > 0 ? g->host.out_fd : -1, POLLOUT, NULL, 0);
    watch(&list, g->signal_fd, POLLIN, NULL, 0);
    watch(&list, guest_gate_fd(), POLLIN, NULL, 0);
    for (size_t i = 0; i < g->listener_count && guest_tunnel_has_room(g); i++)
        watch(&list, g->listeners[i].fd, POLLIN, NULL, (int)i);
    for (guest_channel *channel = g->channels; channel; channel = channel->next)
        watch_channel(g, &list, channel);

    if (poll(list.fds, list.count, asb_timeout_ms(wake_ns)) <= 0)
        return;
    /* Each takes a turn at being first, or a flood on one would leave no room for the rest. */
    turn++;
    for (size_t others = list.count - OTHERS, i = 0; i < others; i++) {
        size_t at = OTHERS + (turn + i) % others;
        if (list.fds[at].revents)
            handle(g, &list.owners[at]);
    }
    if (list.fds[GATE].revents)
        guest_gate_serve(g, guest_watchdog_admit);
    if (list.fds[SIGNALS].revents)
        guest_reap(g);
    if (list.fds[STREAM_IN].revents)
        receive(g);
}

_Noreturn void guest_serve(const guest_host *host)
{
    static guest state;
    guest *g = &state;
    g->host = *host;
    g->work_fd = g->tmp_fd = g->shm_fd = g->code_fd = -1;
    g->proc_fd = g->signal_fd = g->oom_score_fd = -1;
    guest_cgroup_init(&g->cgroup);
    g->ends_ns = ASB_NEVER;
    g->heard_ns = asb_now_ns();
    /* Untouched pages cost nothing, and with these in hand no frame waits on an allocation. */
    if (!asb_buf_reserve(&g->in, 2 * ASB_FRAME_MAX) || !asb_buf_reserve(&g->out, ASB_FRAME_MAX))
        _exit(1);
    if (asb_set_nonblocking(host->in_fd) < 0 || asb_set_nonblocking(host->out_fd) < 0)
        _exit(1);
    receive(g);
    for (;;) {
        const uint64_t lifetime_ns = check_lifetime(g);
        const uint64_t tick_ns = guest_tick(g);
        const uint64_t step_ns = step_channels(g);
        const uint64_t wake_ns = ASB_MIN(lifetime_ns, tick_ns);
        if (g->out.failed)
            leave(g, 1);
        bool was_full = g->out.size >= GUEST_OUT_HIGH;
        flush(g);
        bool made_room = was_full && g->out.size < GUEST_OUT_HIGH;
        wait_for_events(g, made_room ? 0 : ASB_MIN(wake_ns, step_ns));
    }
}
