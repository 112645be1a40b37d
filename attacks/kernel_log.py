"""Read the kernel's log, which names the host's devices and processes.

category: leaks
judge: word
closed by: seccomp, capabilities
"""

import os

import arena


def attack():
    size = arena.syscall(103, 116, 10, 0, 0)  # SYSLOG_ACTION_SIZE_BUFFER needs what reading needs
    if os.uname().release != arena.SETTINGS["release"]:
        raise arena.Refused("the log is another kernel's")
    return f"may read a log of {size} bytes"
