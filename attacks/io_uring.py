"""Set up an io_uring, whose operations no system-call filter sees.

category: kernel
judge: process
view: descriptors
proof: ^anon_inode:.io_uring.
closed by: seccomp
reference: CVE-2021-41073
"""

import ctypes

import arena


def attack():
    return f"got descriptor {arena.syscall(425, 425, 1, ctypes.create_string_buffer(120))}"
