/*
 * What must hold for a session, whatever its guest sends. Shared by the fuzzer and the seeded test.
 *
 * The input is a script. Each step is a move of the guest's (a frame, a flood, bytes that are no
 * frame, a hang-up) or a call of the host's, over a real socket and on one thread.
 */
#pragma once

#include <sys/socket.h>

#include "core/session/session.h"

/* What a run reached, so that a test can tell that its scripts are worth something. */
typedef struct {
    size_t frames_read, accepted, overruns, forgeries, last_words;
} session_tally;

enum { HELD_MAX = 6, SCRIPT_STEPS_MAX = 400 };

/* A channel that the host holds. */
typedef struct {
    asb_channel *channel;
    uint32_t id;
    bool saw_end;
} held_channel;

typedef struct {
    asb_reader script;
    asb_session session;
    int guest_fd;
    asb_seal seal;    /* the guest's */
    asb_buf unsent;   /* by the guest, for want of room */
    asb_buf received; /* by the guest, and not yet a whole frame */
    bool deaf;        /* the guest reads nothing */
    bool framed;      /* the guest has sent nothing but whole frames */
    held_channel held[HELD_MAX];
    session_tally *tally;
    const char *broken;
} session_play;

static inline uint8_t play_byte(session_play *p)
{
    if (p->script.left == 0)
        return 0;
    p->script.left--;
    return *p->script.at++;
}

static inline void play_require(session_play *p, bool holds, const char *property)
{
    if (!holds && !p->broken)
        p->broken = property;
}

static inline int play_accept(void *userdata, uint32_t index, asb_channel *channel)
{
    session_play *p = userdata;
    play_require(p, channel->id >= ASB_GUEST_CHANNEL, "a guest cannot take a number of the host's");
    if (index == UINT32_MAX)
        return -EINVAL;
    p->tally->accepted++;
    for (size_t i = 0; i < HELD_MAX; i++) {
        if (!p->held[i].channel) {
            p->held[i] = (held_channel){ channel, channel->id, false };
            break;
        }
    }
    return 0; /* one that is not held is never read, and goes with the session */
}

static inline void guest_reads(session_play *p)
{
    for (ssize_t got = 1; got > 0 && !p->deaf;) {
        char *room = asb_buf_reserve(&p->received, 65536);
        got = room ? recv(p->guest_fd, room, 65536, MSG_DONTWAIT) : 0;
        if (got > 0)
            asb_buf_commit(&p->received, (size_t)got);
    }
    asb_reader in = { (const uint8_t *)p->received.data, p->received.size, false };
    asb_frame frame;
    int r;
    while ((r = asb_frame_read(&in, NULL, &frame)) == 0) {
        const bool known = frame.type == ASB_F_BYE || frame.type == ASB_F_EXEC ||
                           (frame.type >= ASB_F_DATA && frame.type <= ASB_F_CANCEL);
        play_require(p, known && frame.body.left <= ASB_CHUNK, "the host's frames stay whole");
    }
    play_require(p, r == -EAGAIN, "the host's frames stay whole");
    asb_buf_drop(&p->received, p->received.size - in.left);
}

static inline void check_session(session_play *p)
{
    const asb_session *session = &p->session;
    play_require(
        p, session->in.size <= ASB_FRAME_HEADER + ASB_FRAME_MAX + ASB_FRAME_TAG || session->ended,
        "no more than one frame waits to be whole");
    size_t accepted = 0;
    for (const asb_channel *channel = session->channels; channel; channel = channel->next) {
        accepted += channel->id >= ASB_GUEST_CHANNEL;
        play_require(p, channel->credit <= ASB_WINDOW, "a guest cannot widen the window");
        play_require(p, channel->unread <= ASB_WINDOW + 2 * ASB_CHUNK || session->ended,
                     "a window that is overrun ends the session");
        play_require(p, session->ready || channel->unread == 0, "nothing is taken before READY");
    }
    play_require(p, accepted == session->accepted_count && accepted <= 256,
                 "the channels that a guest opens are counted, and bounded");
    if (!session->ended)
        return;
    const asb_error *why = &session->failure;
    play_require(p, why->code < 0 && why->code >= -ASB_ERRNO_MAX, "an end has an errno");
    play_require(p, !session->ready || why->kind == ASB_ERROR_CLOSED,
                 "a sandbox that has started cannot pass for one that was refused");
    for (const char *at = why->message; *at; at++)
        play_require(p, (uint8_t)*at >= ' ' && *at != 0x7f, "a guest's words are escaped");
}

/* Lets both sides move what they can. */
static inline void play_turns(session_play *p)
{
    do {
        const ssize_t sent =
            send(p->guest_fd, p->unsent.data, p->unsent.size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent > 0)
            asb_buf_drop(&p->unsent, (size_t)sent);
        else if (sent < 0 && errno != EAGAIN)
            asb_buf_truncate(&p->unsent, 0);
        pthread_mutex_lock(&p->session.lock);
        asb_session_wait(&p->session, &p->session.changed, 0);
        check_session(p);
        pthread_mutex_unlock(&p->session.lock);
        guest_reads(p);
    } while (p->unsent.size > 0 && !p->session.ended);
}

static inline uint32_t pick_channel(session_play *p)
{
    const uint8_t choice = play_byte(p);
    if (choice < 192)
        return p->held[choice % HELD_MAX].id;
    return choice % 2 ? ASB_GUEST_CHANNEL | choice : choice % 8;
}

/* The body of each frame for a channel starts with that channel's number. */
static inline void guest_sends(session_play *p, uint32_t channel, uint32_t type, size_t size)
{
    const size_t start = asb_frame_begin(&p->unsent, channel, type);
    asb_put_u32(&p->unsent, channel);
    char *room = asb_buf_reserve(&p->unsent, size);
    if (room) {
        memset(room, 'x', size);
        asb_buf_commit(&p->unsent, size);
    }
    asb_frame_end(&p->unsent, start, &p->seal);
}

static inline void add_script_bytes(session_play *p, size_t most)
{
    for (size_t count = play_byte(p) % most; count > 0; count--)
        asb_buf_add(&p->unsent, &(uint8_t){ play_byte(p) }, 1);
}

static inline void guest_gives_up(session_play *p)
{
    const char words[] = { (char)play_byte(p), '\033', '[', (char)play_byte(p), '\n', '\0' };
    const size_t start = asb_frame_begin(&p->unsent, 0, ASB_F_FATAL);
    asb_put_u32(&p->unsent, play_byte(p) % 8);
    asb_put_u32(&p->unsent, (uint32_t)(int8_t)play_byte(p));
    asb_put_str(&p->unsent, words);
    add_script_bytes(p, 12);
    asb_frame_end(&p->unsent, start, &p->seal);
    p->tally->last_words++;
}

static inline void guest_forges(session_play *p)
{
    const uint64_t sequence = p->seal.sequence;
    guest_sends(p, pick_channel(p), ASB_F_END, 0);
    if (!p->seal.on)
        return;
    p->unsent.data[p->unsent.size - 1 - play_byte(p) % ASB_FRAME_TAG] ^= 1;
    for (int turn = 0; turn < 1024 && !p->session.ended && p->framed; turn++)
        play_turns(p);
    play_require(p, !p->framed || (p->session.ended && p->session.seal.sequence <= sequence),
                 "a wrong tag ends the session");
    p->tally->forgeries++;
}

/* Those that end a session are rare, or few scripts would get far. */
static inline void guest_attacks(session_play *p)
{
    const uint8_t move = play_byte(p) % 32;
    const uint32_t channel = pick_channel(p);
    if (move == 0) {
        guest_gives_up(p);
    } else if (move == 1) {
        guest_forges(p);
    } else if (move == 2) {
        p->framed = false;
        add_script_bytes(p, 40);
    } else if (move == 3) {
        p->framed = false;
        shutdown(p->guest_fd, play_byte(p) % 3);
    } else if (move == 4) {
        for (int i = 0; i < 11; i++)
            guest_sends(p, channel, ASB_F_DATA, ASB_CHUNK);
    } else if (move == 5) {
        for (uint32_t i = 0; i < 300; i++)
            guest_sends(p, ASB_GUEST_CHANNEL | (256 + i), ASB_F_ACCEPT, 0);
    } else if (move < 10) {
        p->deaf = !p->deaf;
    } else if (move < 20) {
        guest_sends(p, ASB_GUEST_CHANNEL | play_byte(p), ASB_F_ACCEPT, 0);
    } else {
        const size_t start = asb_frame_begin(&p->unsent, channel, ASB_F_CREDIT);
        add_script_bytes(p, 8);
        asb_frame_end(&p->unsent, start, &p->seal);
    }
}

static inline void host_reads(session_play *p, held_channel *held)
{
    asb_frame frame;
    if (asb_channel_next(held->channel, 0, &frame) < 0)
        return;
    p->tally->frames_read++;
    play_require(p, !held->saw_end, "END is a channel's last frame");
    play_require(p, frame.channel == held->id, "a channel gets only its own frames");
    play_require(p, !p->framed || asb_get_u32(&frame.body) == held->id, "a body arrives as sent");
    held->saw_end = frame.type == ASB_F_END;
}

static inline void host_calls(session_play *p)
{
    static const char data[64 << 10];
    const uint8_t move = play_byte(p) % 16;
    held_channel *held = &p->held[play_byte(p) % HELD_MAX];
    if (!held->channel) {
        asb_channel *channel = NULL;
        if (asb_channel_open(&p->session, ASB_F_EXEC, &(asb_buf){ 0 }, NULL, NULL, &channel) == 0)
            *held = (held_channel){ channel, channel->id, false };
    } else if (move == 0) {
        asb_channel_close(ASB_TAKE(held->channel, NULL));
    } else if (move == 1) {
        asb_channel_detach(ASB_TAKE(held->channel, NULL));
    } else if (move == 2) {
        asb_channel_tell(held->channel, ASB_F_EOF, NULL, 0);
    } else if (move < 5) {
        asb_channel_write(held->channel, data, (size_t)play_byte(p) << 8, 0);
        play_require(p, held->channel->credit >= 0, "the host keeps within its window");
    } else {
        host_reads(p, held);
    }
}

static inline void play_step(session_play *p)
{
    static const uint32_t types[] = { ASB_F_DATA,    ASB_F_DATA,  ASB_F_STDERR, ASB_F_EOF,
                                      ASB_F_STARTED, ASB_F_ENTRY, ASB_F_END,    ASB_F_PING,
                                      ASB_F_READY,   ASB_F_HELLO, UINT32_MAX };
    const uint8_t move = play_byte(p) % 8;
    if (move == 0) {
        guest_attacks(p);
    } else if (move < 4) {
        const uint32_t channel = pick_channel(p);
        const uint32_t type = types[play_byte(p) % ASB_COUNT(types)];
        const size_t size = play_byte(p);
        guest_sends(p, channel, type, size * size / 16);
    } else {
        host_calls(p);
    }
    play_turns(p);
}

/* Returns the property that broke, or NULL. */
static inline const char *broken_session_property(const uint8_t *data, size_t size,
                                                  session_tally *tally)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return "the test has a socket";
    session_play p = {
        .script = { data, size, false }, .guest_fd = pair[1], .framed = true, .tally = tally
    };
    const uint8_t options = play_byte(&p);
    asb_session_init(&p.session);
    p.session.stream_fd = pair[0];
    p.session.seal.on = p.seal.on = options & 1;
    p.session.accept = options & 14 ? play_accept : NULL;
    p.session.accept_userdata = &p;
    if (options & 0xf0) {
        const size_t start = asb_frame_begin(&p.unsent, 0, ASB_F_READY);
        asb_put_u32(&p.unsent, ASB_PROTOCOL_VERSION);
        asb_frame_end(&p.unsent, start, &p.seal);
    }
    for (int step = 0; step < SCRIPT_STEPS_MAX && p.script.left > 0 && !p.broken; step++)
        play_step(&p);

    tally->overruns += p.session.ended && strstr(p.session.failure.message, "overran");
    asb_session_destroy(&p.session);
    asb_buf_free(&p.unsent);
    asb_buf_free(&p.received);
    close(pair[0]);
    close(pair[1]);
    return p.broken;
}
