/* The guest's end of a channel: bytes between frames and descriptors, within the credit window. */
#pragma once

#include "core/guest/guest.h"

enum {
    GUEST_CHANNELS_MAX = 1024,
    GUEST_OUT_HIGH = 256 << 10, /* no more data is queued while this much waits for the stream */
};

typedef struct {
    /* Optional: SIGNAL, RESIZE, REPLY. */
    void (*control)(guest *g, guest_channel *channel, asb_frame *frame);
    /* Called after every event. Returns the time by which it wants another call. */
    uint64_t (*step)(guest *g, guest_channel *channel);
    /* Optional: releases what the larger struct owns. */
    void (*destroy)(guest *g, guest_channel *channel);
} guest_channel_ops;

/* The first member of each kind's own struct. */
struct guest_channel {
    guest_channel *next;
    const guest_channel_ops *ops;
    uint32_t id;
    bool cancelled;
    bool ended;    /* END is sent: what the sources still yield is dropped */
    bool finished; /* free it */

    int source_fds[2]; /* read into DATA and STDERR, and closed at their end */
    int64_t credit;

    int sink_fd; /* DATA is written here; closed on failure, after which DATA is dropped */
    int sink_error;
    asb_buf inbox;
    size_t inbox_at, owed;
    bool got_eof;
};

/* Adds a zeroed channel of `size` bytes. Without room it sends END and returns NULL. */
void *guest_channel_new(guest *g, uint32_t id, const guest_channel_ops *ops, size_t size);
void guest_channel_free(guest *g, guest_channel *channel);

void guest_channel_receive(guest *g, guest_channel *channel, asb_frame *frame);
void guest_channel_flush_sink(guest *g, guest_channel *channel);

static inline bool guest_channel_sink_idle(const guest_channel *channel)
{
    return channel->inbox_at == channel->inbox.size;
}

bool guest_channel_may_send(const guest *g, const guest_channel *channel);

/* Ends a frame begun with asb_frame_begin(&g->out, ...), and charges it to the window. */
void guest_channel_send(guest *g, guest_channel *channel, size_t start);

/* Reads up to `max` bytes from a source into a frame. Returns how many, 0 at its end, or -EAGAIN.
 */
int guest_channel_relay(guest *g, guest_channel *channel, int source, size_t max);

/* Sends END. `exit` may be NULL. */
void guest_send_end(guest *g, uint32_t id, int error, const asb_exit *exit);

/* Sends END, and has the channel freed. */
void guest_channel_finish(guest *g, guest_channel *channel, int error);

/* The kinds. Each takes the frame or the event that opens one. */
void guest_command_start(guest *g, asb_frame *frame);
void guest_file_start(guest *g, asb_frame *frame);
void guest_tunnel_accept(guest *g, const guest_listener *listener);
void guest_tunnel_connect(guest *g, asb_frame *frame);

bool guest_tunnel_has_room(const guest *g);
