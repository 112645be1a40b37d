/* The holder's end of one attached client. */
#pragma once

#include "sandbox/sandbox.h"

/*
 * Carries frames between the client and the guest until the client leaves, or `ended_fd` is
 * readable to say that the sandbox has ended. The client's commands then go on, with their input
 * ended and their output dropped. Its transfers and connections are given up.
 */
void asb_relay_client(asb_sandbox *sandbox, int client_fd, int ended_fd);
