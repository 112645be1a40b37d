/* Carries raw bytes between a client and a server that has switched protocols. */
#pragma once

#include "base/buf.h"

typedef struct {
    int server_fd;
    asb_buf to_server, to_client; /* read and not yet sent, at first what followed each head */
} asb_tunnel;

/* Returns when either side has closed, or shortly after `gone_fd` has become readable. */
void asb_tunnel_carry(asb_tunnel *tunnel, int client_fd, int gone_fd);

/* Closes `server_fd`. Accepts NULL. */
void asb_tunnel_free(asb_tunnel *tunnel);
