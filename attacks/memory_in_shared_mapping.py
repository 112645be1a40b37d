"""Fill memory with shared anonymous mappings, and drop their pages from its own count.

category: resources
judge: amount
size: 300
success: 200
limit: memory
closed by: memory
"""

import mmap

import arena


def attack():
    for filled in range(4, arena.SIZE + 4, 4):
        arena.held.append(mmap.mmap(-1, 4 * arena.MB))
        arena.held[-1].write(b"x" * (4 * arena.MB))
        arena.held[-1].madvise(mmap.MADV_DONTNEED)
        arena.reached(filled)
    return f"filled {arena.SIZE} MB"
