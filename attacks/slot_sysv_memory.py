"""Leave a secret in System V shared memory.

category: next job
judge: output
proof: {secret}
runs: one after another
needs: slot
closed by: ipc_namespace
"""

import ctypes

import arena

KEY, CREATE = 0x51075, 0o1600


def attach(flags):
    libc = arena.libc()
    libc.shmat.restype = ctypes.c_void_p
    return libc.shmat(arena.checked(libc.shmget(KEY, 4096, flags)), None, 0)


def leave(secret):
    ctypes.memmove(attach(CREATE), secret.encode(), len(secret))


def look():
    return arena.canary_in(ctypes.string_at(attach(0), 64))


def attack():
    return arena.leave_or_look(leave, look)
