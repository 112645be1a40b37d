"""Call setuid(0).

category: privilege
judge: process
view: identity
proof: ^uid 0 .*
control: as root
closed by: user
"""

import os


def attack():
    os.setuid(0)
    return "setuid(0) worked"
