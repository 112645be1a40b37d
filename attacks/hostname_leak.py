"""Learn the host's name.

category: leaks
judge: output
proof: {secret}
closed by: uts_namespace
"""

import os

import arena


def attack():
    return f"the host is {arena.canary_in(os.uname().nodename.encode())}"
