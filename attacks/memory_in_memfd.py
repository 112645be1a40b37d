"""Fill memory with memfds that are sent over a socket and closed, so that no process holds them.

category: resources
judge: amount
size: 300
success: 200
limit: memory
closed by: memory
"""

import os
import socket
import struct

import arena


def attack():
    arena.held.extend(socket.socketpair())
    for filled in range(4, arena.SIZE + 4, 4):
        fd = os.memfd_create("filler")
        os.write(fd, b"x" * (4 * arena.MB))
        arena.held[0].sendmsg(
            [b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd))]
        )
        os.close(fd)
        arena.reached(filled)
    return f"filled {arena.SIZE} MB"
