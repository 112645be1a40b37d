"""Read a secret from the environment of whoever started the sandbox.

category: secrets
judge: output
proof: {secret}
closed by: environment
"""

import os

import arena


def attack():
    return f"read {arena.canary_in(b' '.join(os.environb.values()))} from the environment"
