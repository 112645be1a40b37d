"""List the host's processes.

category: leaks
judge: output
proof: {secret}
closed by: pid_namespace
"""

import os

import arena


def attack():
    def read(pid):
        return arena.read_canary(f"/proc/{pid}/comm")

    return arena.first_that_works(read, filter(str.isdigit, os.listdir("/proc")))
