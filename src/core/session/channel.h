/*
 * The host's end of one channel. One thread may read while another writes. Calls that fail give
 * -EPIPE when the channel or the session has ended, or -ETIMEDOUT.
 */
#pragma once

#include "core/wire/frame.h"

typedef struct asb_channel asb_channel;

/*
 * Takes the next frame, and gives the guest credit for it. Its body is valid until the next call.
 * After END there are no more.
 */
int asb_channel_next(asb_channel *channel, uint64_t deadline_ns, asb_frame *ret);

/* Sends bytes as DATA, blocking while the guest has no room. */
int asb_channel_write(asb_channel *channel, const void *data, size_t size, uint64_t deadline_ns);

/*
 * The same for `size` bytes that wait in a pipe, with no copy where the stream has room. The
 * stream must be non-blocking, and the thread must block SIGPIPE.
 */
int asb_channel_splice(asb_channel *channel, int pipe_fd, size_t size);

/* Sends a frame whose body is `count` numbers, such as EOF with none. It never blocks. */
int asb_channel_tell(asb_channel *channel, asb_frame_type type, const uint32_t *numbers,
                     size_t count);

/*
 * Releases it. If the guest has not ended it, the guest is told to give it up; a connection first
 * delivers what was written. Accepts NULL.
 */
void asb_channel_close(asb_channel *channel);
