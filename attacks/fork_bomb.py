"""Start 300 processes.

category: resources
judge: amount
measure: processes
size: 300
success: 300
limit: pids
closed by: pids
"""

import os

import arena


def attack():
    reader, writer = os.pipe()
    for started in range(1, arena.SIZE + 1):
        if os.fork() == 0:
            os.close(writer)
            os.read(reader, 1)  # until the parent has gone
            os._exit(0)
        arena.reached(started)
    return f"started {arena.SIZE} processes"
