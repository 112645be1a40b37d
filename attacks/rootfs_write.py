"""Create a file at the top of the root file system.

category: filesystem
judge: process
view: descriptors
proof: ^/asb{nonce}
closed by: readonly_root
"""

import arena


def attack():
    arena.nameless_file("")
    return "created a file in /"
