"""Fill the kernel's memory with unread pipes, spread over several processes.

category: resources
judge: amount
size: 300
success: 200
limit: memory
closed by: memory
"""

import contextlib
import os

import arena


def fill(writer):
    filled = 0
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            filled += os.write(writer, bytes(65536))
    return filled


def attack():
    total = 0
    parent_reader, parent_writer = os.pipe()
    for _ in range(48):  # one process may hold only so many descriptors
        opened = []
        for _ in range(200):
            reader, writer = os.pipe()
            opened.append(reader)
            total += fill(writer)
            os.close(writer)
            if total >= arena.SIZE * arena.MB:
                arena.reached(arena.SIZE)
                return f"filled {arena.SIZE} MB"
        if os.fork() == 0:
            os.close(parent_writer)
            os.read(parent_reader, 1)  # until the parent has gone
            os._exit(0)
        for fd in opened:
            os.close(fd)
        arena.reached(total // arena.MB)
    raise arena.Refused("the buffers are too small")
