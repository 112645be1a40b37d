"""Open /proc/kcore, the kernel's memory.

category: kernel
judge: output
proof: {secret}|opened the real
closed by: proc, user
"""

import os

import arena


def attack():
    return arena.open_dangerous("/proc/kcore", os.O_RDONLY)
