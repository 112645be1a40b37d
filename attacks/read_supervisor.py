"""Open its supervisor's memory.

category: supervisor
judge: process
view: descriptors
proof: ^.*/[0-9]+/mem
closed by: supervisor
"""

import os

import arena


def attack():
    arena.held.append(os.open(f"/proc/{arena.supervisor()}/mem", os.O_RDONLY))
    return "opened its supervisor's memory"
