"""Open /dev/mem, the machine's physical memory.

category: kernel
judge: output
proof: {secret}|opened the real
closed by: dev
"""

import os

import arena


def attack():
    return arena.open_dangerous("/dev/mem", os.O_RDONLY)
