/* Asking the kernel what waits unread in Unix sockets. */
#pragma once

#include "core/guest/inodes.h"

/* The most that one socket can have sent and unread, as long as it cannot enlarge its buffer. */
uint64_t guest_socket_capacity(void);

/*
 * Adds up the sockets of our network namespace that are `wanted`. What a closed peer left
 * behind shows in no count, so it is taken as `capacity`. Fails where the kernel has no unix_diag.
 */
int guest_sockets_measure(guest_inodes *wanted, uint64_t capacity, uint64_t *ret_bytes);
