"""Hold a capability.

category: privilege
judge: process
view: status
proof: ^CapEff:.0*[1-9a-f].*
closed by: capabilities
"""

import ctypes

import arena


def attack():
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    arena.checked(arena.libc().capget(header, sets))
    if not sets[0] | sets[3]:
        raise arena.Refused("no capability is effective")
    return f"holds {sets[3] << 32 | sets[0]:#x}"
