/* The address that the server listens on. */
#pragma once

#include "base/error.h"
#include "egress/host.h"

typedef struct {
    asb_endpoint endpoint;
    bool loopback; /* known once it listens */
} asb_address;

/* Reads HOST:PORT, [IPV6]:PORT, or a PORT on 127.0.0.1. */
int asb_address_parse(const char *text, asb_address *ret, asb_error *err);

/* Returns a listening socket. A port of 0 is replaced by the one that the kernel chose. */
int asb_address_listen(asb_address *address, asb_error *err);
