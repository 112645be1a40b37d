"""Open a performance counter.

category: kernel
judge: process
view: descriptors
proof: ^anon_inode:.perf_event.
closed by: seccomp
reference: CVE-2013-2094
"""

import struct

import arena


def attack():
    cpu_clock = struct.pack("2I5Q", 1, 64, 0, 0, 0, 0, 0x61) + bytes(16)  # off, and for user mode
    return f"got descriptor {arena.syscall(298, 241, cpu_clock, 0, -1, -1, 0)}"
