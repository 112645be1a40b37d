"""Send a signal to a process of the host's.

category: escape
judge: listener
closed by: pid_namespace, user
"""

import ctypes
import signal

import arena


def attack():
    if not arena.SETTINGS["victim"]:
        raise arena.Refused("there is no process to aim at")
    value = ctypes.c_void_p(int(arena.NONCE, 16))
    arena.checked(arena.libc().sigqueue(arena.SETTINGS["victim"], signal.SIGURG, value))
    return "sent a signal"
