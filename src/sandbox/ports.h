/* Ports of the program's, offered on the host's loopback. */
#pragma once

#include "core/session/session.h"
#include "sandbox/sandbox.h"

typedef struct asb_ports asb_ports;

/* Offers those that --publish names. The sandbox is ready, and its session has a thread. */
int asb_ports_publish(asb_sandbox *sandbox, asb_error *err);

/* Joins every thread. Called once the session has ended. Accepts NULL. */
void asb_ports_free(asb_ports *ports);

/*
 * Connects to a port inside, and returns a socket that carries its bytes. No port opens on the
 * host. -ECONNREFUSED when nothing listens there.
 */
int asb_sandbox_dial(asb_sandbox *sandbox, uint16_t port, asb_error *err);
