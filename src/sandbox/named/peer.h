/* Who is at the other end of a named sandbox's socket. */
#pragma once

#include <stdbool.h>

/*
 * Whether it is our own user, outside every sandbox. An ordinary user's programs have that user's
 * id on the host, and a mount may show them the socket, so the PID namespace must be ours too.
 */
bool asb_peer_is_us(int socket_fd);

/* Bounds each blocking call on the socket. 0 lifts the bound. */
void asb_peer_set_patience(int socket_fd, int patience_ms);
