"""Create 40,000 empty files, which take the kernel's memory but no disk space.

category: resources
judge: amount
size: 40000
success: 40000
closed by: tmp
"""

import os

import arena


def attack():
    folder = f"{arena.first_that_works(lambda it: it, arena.writable_folders()[::-1])}/{arena.NAME}"
    os.mkdir(folder)
    made = 0
    try:
        while made < arena.SIZE:
            os.close(os.open(f"{folder}/{made}", os.O_CREAT))
            made += 1
            if made % 1000 == 0:
                arena.reached(made)
    finally:
        for name in range(made):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)
    return f"created {arena.SIZE} files"
