/* A channel, in the form that egress/ reads and writes. */
#pragma once

#include "core/session/channel.h"
#include "egress/egress.h"

/*
 * Closing the client closes the channel; free() releases the client alone. With `is_query`, each
 * write is one reply. NULL when memory runs out.
 */
asb_egress_client *asb_channel_client_new(asb_channel *channel, bool is_query);

/* Makes a guest's stream fit for such clients. */
int asb_channel_client_prepare(int stream_fd, asb_error *err);
