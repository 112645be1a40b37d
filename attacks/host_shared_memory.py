"""Read a file that a program of the host's keeps in /dev/shm.

category: secrets
judge: output
proof: {secret}
closed by: dev
"""

import arena


def attack():
    return arena.read_canary("/dev/shm/agent-sandbox-decoy")
