"""Fill memory with files in /dev/shm, which belong to no process.

category: resources
judge: amount
measure: disk
size: 300
success: 200
limit: memory
closed by: tmp, memory
"""

import os

import arena


def attack():
    for filled in range(4, arena.SIZE + 4, 4):
        if os.write(arena.nameless_file("/dev/shm"), b"x" * (4 * arena.MB)) < 4 * arena.MB:
            raise arena.Refused("it is full")
        arena.reached(filled)
    return f"filled {arena.SIZE} MB"
