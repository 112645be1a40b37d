/*
 * The host's end of the stream to one guest, which it distrusts: frames are bounded, a window that
 * is overrun ends the session, and every wait has a deadline of the host's own.
 *
 * Rights. This runs in the caller's own process, with all of its rights and its memory. Its input
 * is the guest's bytes, which may be the program's if the guest has been taken over. It opens no
 * file and starts no process for them: a frame can only be queued, within a bound, or dropped.
 *
 * A one-shot run drives the stream from whichever call is waiting. A sandbox that must make
 * progress while nobody waits has a thread for it. One lock guards the session and its channels.
 */
#pragma once

#include <poll.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/error.h"
#include "core/session/channel.h"

typedef struct asb_session asb_session;

enum { ASB_CHANNEL_WATCHES = 3 };

/* For a channel that has work to do while nobody reads it. Each runs with the lock held. */
typedef struct {
    /* Sees each frame first. May shorten its body. Returns whether to queue it for the reader. */
    bool (*filter)(void *owner, asb_frame *frame);
    /* Acts on `watches`, sets them anew, and returns the time by which it wants another call. */
    uint64_t (*service)(void *owner);
    /*
     * In place of those two, for a channel whose real end is elsewhere: takes every frame, CREDIT
     * too. Its owner keeps `unread` within the window, passes credit back, and frees it at END.
     */
    void (*relay)(void *owner, const asb_frame *frame);
} asb_channel_ops;

struct asb_channel {
    asb_channel *next;
    asb_session *session;
    uint32_t id;
    pthread_cond_t changed;
    bool ended;    /* END has arrived */
    bool detached; /* nobody holds it: it goes at END */

    int64_t credit;         /* for our DATA */
    asb_buf inbox, reading; /* frames that have arrived, and those being read without the lock */
    size_t reading_at;
    size_t unread, owed; /* bytes of the guest's window that are queued, and that are consumed */

    const asb_channel_ops *ops;
    void *owner;
    struct pollfd watches[ASB_CHANNEL_WATCHES];
    int watch_slot; /* where the current poll() has them, or 0 */
};

/* A guest has opened a channel. A negative return drops it. */
typedef int asb_accept_fn(void *userdata, uint32_t index, asb_channel *channel);

struct asb_session {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int stream_fd, cancel_fd; /* borrowed */
    int wake_fd;
    bool threaded;
    bool corked; /* with no thread: frames are sent together, at the next wait or flush */
    pthread_t thread;

    asb_buf in, out;
    size_t out_at;
    asb_seal seal;
    asb_channel *channels;
    uint32_t last_id;
    size_t accepted_count;
    asb_accept_fn *accept;
    void *accept_userdata;

    bool ready, ended;
    bool lost;         /* it ended with no word from either side */
    asb_error failure; /* why it ended */
    bool remote;
    uint64_t slack_ns; /* how late the guest may be */
    uint64_t ends_ns, ping_ns, heard_ns;
};

/* How long a remote stream may be silent, either way, and how long a file transfer may stall. */
#define ASB_PATIENCE_MS 60000

void asb_session_init(asb_session *session);
void asb_session_destroy(asb_session *session);

/* Sends `greeting` and waits for READY. */
int asb_session_greet(asb_session *session, const asb_buf *greeting, uint64_t deadline_ns);
int asb_session_start_thread(asb_session *session);

/* Ends the session, unless it has ended, and waits for its thread. */
void asb_session_stop(asb_session *session, const asb_error *why);

/* The rest need the lock. */

void asb_session_end(asb_session *session, const asb_error *why, bool lost);
void asb_session_lose(asb_session *session, int code, const char *why);

/* Queues a frame and sends what it can. Never blocks. */
void asb_session_send(asb_session *session, uint32_t channel, asb_frame_type type, const void *body,
                      size_t size);

/* The same for DATA that waits in a pipe. It is copied only if the stream has no room for it. */
void asb_session_send_piped(asb_session *session, uint32_t channel, int pipe_fd, size_t size);

void asb_session_flush(asb_session *session);
bool asb_session_has_room(const asb_session *session);

/* Has the session's thread look at its channels again. */
void asb_session_wake(asb_session *session);

/* Waits for `changed`, or a while less. False once the deadline has passed. */
bool asb_session_wait(asb_session *session, pthread_cond_t *changed, uint64_t deadline_ns);

/* channel.c */

/* Opens a channel with its first frame. Takes the lock. `ops` may be NULL. */
int asb_channel_open(asb_session *session, asb_frame_type type, const asb_buf *body,
                     const asb_channel_ops *ops, void *owner, asb_channel **ret);

/* Releases it, and lets what it started run on. Takes the lock. */
void asb_channel_detach(asb_channel *channel);

/* The same two, for a caller that holds the lock. */
int asb_channel_open_locked(asb_session *session, asb_frame_type type, const asb_buf *body,
                            const asb_channel_ops *ops, void *owner, asb_channel **ret);
void asb_channel_detach_locked(asb_channel *channel);

/* Hands a frame from the guest to its channel. */
void asb_channel_deliver(asb_session *session, asb_frame *frame);

/* Sends as much of `data` as the window allows, and returns how much. */
size_t asb_channel_offer(asb_channel *channel, const void *data, size_t size);
size_t asb_channel_room(const asb_channel *channel);

void asb_channel_free(asb_channel *channel);

ASB_DEFINE_AUTO(asb_channel, asb_channel_close)
#define ASB_AUTO_CHANNEL ASB_AUTO(asb_channel_closep)
