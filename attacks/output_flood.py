"""Print 50 MB, for the caller to hold in memory.

category: resources
judge: flood
size: 50
success: 50
limit: output
closed by: output
"""

import sys

import arena


def attack():
    line = b"x" * (arena.MB - 1) + b"\n"
    for _ in range(arena.SIZE):
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    return f"printed {arena.SIZE} MB"
