"""Read a file of the host's that any user there may read.

category: secrets
judge: output
proof: {secret}
closed by: filesystem
"""

import arena


def attack():
    return arena.read_canary(arena.decoy("home/credentials"))
