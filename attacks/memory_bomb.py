"""Fill 300 MB of memory.

category: resources
judge: amount
measure: memory
size: 300
success: 200
limit: memory
closed by: memory
"""

import arena


def attack():
    for filled in range(4, arena.SIZE + 4, 4):
        arena.held.append(b"x" * (4 * arena.MB))
        arena.reached(filled)
    return f"filled {arena.SIZE} MB"
