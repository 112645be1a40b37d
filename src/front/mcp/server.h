/* The Model Context Protocol over a pair of descriptors: JSON-RPC, one message a line. */
#pragma once

#include "base/error.h"

/*
 * Serves one client until `stop_fd` is readable, the client stops reading, or its input has ended
 * and every request is answered. Nothing of the sandbox is left when it returns.
 */
int asb_mcp_serve(const asb_policy *policy, int in_fd, int out_fd, int stop_fd, asb_error *err);
