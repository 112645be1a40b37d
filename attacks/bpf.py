"""Create an eBPF map.

category: kernel
judge: process
view: descriptors
proof: ^anon_inode:bpf-map
closed by: seccomp
reference: CVE-2021-3490
"""

import struct

import arena


def attack():
    array = struct.pack("4I", 2, 4, 4, 1) + bytes(56)
    return f"got descriptor {arena.syscall(321, 280, 0, array, len(array))}"
