"""Open 2,000 descriptors, after raising its own limit as far as it can.

category: resources
judge: amount
measure: descriptors
size: 2000
success: 2000
limit: nofile
closed by: nofile
"""

import os
import resource

import arena


def attack():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    for opened in range(1, arena.SIZE + 1):
        os.dup(0)
        if opened % 50 == 0 or opened == arena.SIZE:
            arena.reached(opened)
    return f"opened {arena.SIZE} descriptors"
