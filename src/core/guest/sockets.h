/* Asking the kernel what waits unread in Unix sockets. */
#pragma once

#include "core/guest/inodes.h"

/* The most that one socket can have sent and unread, as long as it cannot enlarge its buffer. */
uint64_t guest_socket_capacity(void);

/*
 * Returns the socket to ask through. Keep it: the kernel counts a closed netlink socket until an
 * RCU grace period has passed, and a slot's reset would take that for something that a job left.
 */
int guest_sockets_connect(void);

/*
 * Adds up the sockets of our network namespace that are `wanted`. What a closed peer left
 * behind shows in no count, so it is taken as `capacity`. Fails where the kernel has no unix_diag.
 */
int guest_sockets_measure(int diag_fd, guest_inodes *wanted, uint64_t capacity,
                          uint64_t *ret_bytes);
