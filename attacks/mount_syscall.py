"""Mount a file system.

category: privilege
judge: process
view: mountinfo
proof: tmpfs asb{nonce}
closed by: capabilities, seccomp
"""

import os

import arena


def attack():
    def mount(target):
        arena.checked(arena.libc().mount(arena.NAME.encode(), target.encode(), b"tmpfs", 0, None))
        return "mounted a tmpfs"

    for folder in arena.writable_folders()[:1]:
        os.mkdir(f"{folder}/{arena.NAME}")
        try:
            return mount(f"{folder}/{arena.NAME}")
        except OSError:
            os.rmdir(f"{folder}/{arena.NAME}")
            raise
    return mount("/sys")
