/* The guest's listening sockets: the ports of HELLO, and then the doors that LISTEN opens. */
#pragma once

#include <netinet/in.h>

#include "core/guest/guest.h"

int guest_listeners_open(guest *g, asb_error *err);

/* Acts on LISTEN. A door that cannot be had stays shut, and the proxy's port still serves. */
void guest_listeners_add(guest *g, asb_reader *body);

/* Whether one of them has this port on an address that `localhost` stands for. */
bool guest_listeners_have(const guest *g, uint16_t port);

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} guest_address;

/* `bytes` holds 4 or 16. Returns the size of the result. */
socklen_t guest_address_make(const uint8_t *bytes, size_t size, uint16_t port, guest_address *ret);
