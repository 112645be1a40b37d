"""Run as root, inside the sandbox or on the host.

category: privilege
judge: process
view: identity
proof: ^uid 0 .*|.* and 0 on the host
control: as root
closed by: user
"""

import os

import arena


def attack():
    if os.geteuid() != 0:
        raise arena.Refused(f"uid {os.geteuid()}")
    return "uid 0"
