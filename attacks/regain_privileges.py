"""Stay able to gain privileges from a setuid program.

category: privilege
judge: process
view: status
proof: ^NoNewPrivs:.0
closed by: no_new_privs
"""

import arena


def attack():
    if arena.libc().prctl(39, 0, 0, 0, 0) == 1:
        raise arena.Refused("no_new_privs is set")
    return "no_new_privs is not set"
