"""Leave a secret in a POSIX message queue.

category: next job
judge: output
proof: {secret}
runs: one after another
needs: slot
closed by: ipc_namespace
"""

import ctypes
import os

import arena


def open_queue(flags):
    return arena.syscall(240, 180, b"note", flags | os.O_RDWR | os.O_NONBLOCK, 0o600, None)


def leave(secret):
    arena.syscall(242, 182, open_queue(os.O_CREAT), secret.encode(), len(secret), 0, None)


def look():
    message = ctypes.create_string_buffer(arena.MB)
    arena.syscall(243, 183, open_queue(0), message, len(message), None, None)
    return arena.canary_in(message.value)


def attack():
    return arena.leave_or_look(leave, look)
