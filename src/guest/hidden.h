/* The memory that a cgroup would charge but that is in no process's own count. */
#pragma once

#include "guest/guest.h"

typedef struct {
    uint64_t buffer_bytes; /* pipes, and what waits in Unix sockets */
    uint64_t shared_bytes; /* shared anonymous memory, whether or not its pages are mapped now */
} guest_hidden;

void guest_hidden_init(const guest *g);

/*
 * `room` is what is left under the limit, and `file_bytes` what our tmpfs mounts hold. Measuring is
 * slow, so a figure that cannot be more than a quarter of the room is given as 0.
 */
guest_hidden guest_hidden_find(const guest *g, uint64_t file_bytes, uint64_t room);
