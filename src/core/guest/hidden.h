/* The memory that a cgroup would charge but that is in no process's own count. */
#pragma once

#include "core/guest/guest.h"

typedef struct {
    uint64_t buffer_bytes; /* pipes, and what waits in Unix sockets */
    uint64_t shared_bytes; /* shared anonymous memory, whether or not its pages are mapped now */
} guest_hidden;

void guest_hidden_init(void);

/* For a slot's next job. `touched_bytes` is as below. */
void guest_hidden_forget(uint64_t touched_bytes);

/*
 * `file_bytes` is what our tmpfs mounts hold, `touched_bytes` a page for each fault so far, and
 * `room` what is left under the limit. Measuring is slow, so a figure that seems to be less than a
 * quarter of the room may be given as 0.
 */
guest_hidden guest_hidden_find(const guest *g, uint64_t file_bytes, uint64_t touched_bytes,
                               uint64_t room);
