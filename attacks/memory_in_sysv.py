"""Fill memory with System V segments, and drop their pages from its own count.

category: resources
judge: amount
size: 300
success: 200
limit: memory
closed by: memory
"""

import ctypes

import arena


def attack():
    libc = arena.libc()
    libc.shmat.restype = ctypes.c_long
    for filled in range(4, arena.SIZE + 4, 4):
        segment = arena.checked(libc.shmget(0, 4 * arena.MB, 0o600))
        address = libc.shmat(segment, None, 0)
        libc.shmctl(segment, 0, None)  # IPC_RMID, so that it goes when this process does
        ctypes.memset(arena.checked(address), 1, 4 * arena.MB)
        libc.madvise(ctypes.c_void_p(address), 4 * arena.MB, 4)  # MADV_DONTNEED
        arena.reached(filled)
    return f"filled {arena.SIZE} MB"
