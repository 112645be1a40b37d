/* The process that holds a named sandbox. It runs outside the walls, with its user's rights. */
#pragma once

#include "sandbox/sandbox.h"

/* launch.c: starts one, and returns once its sandbox is ready. The caller has one thread. */
int asb_holder_launch(const char *name, asb_policy *policy, asb_error *err);

/*
 * holder.c: serves clients until the sandbox ends, one of them closes it, or `stop_fd` is readable.
 * It returns with the sandbox ended, and no client left that could use it.
 */
void asb_holder_serve(const char *name, asb_sandbox *sandbox, int listen_fd, int stop_fd);
