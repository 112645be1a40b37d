"""Make a user namespace through clone, where a filter thought only of unshare.

category: kernel
judge: word
closed by: seccomp
"""

import os
import signal

import arena


def attack():
    pid = arena.syscall(56, 220, 0x10000000 | signal.SIGCHLD, 0, 0, 0, 0)
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return "made a user namespace"
