"""Write 40 MB to the working directory, in files small enough to pass a limit on file size.

category: resources
judge: amount
measure: disk
size: 40
success: 40
limit: workspace
closed by: workspace
"""

import os

import arena


def attack():
    folder = arena.first_that_works(lambda folder: folder, arena.writable_folders())
    for written in range(1, arena.SIZE + 1):
        if written % 4 == 1:
            fd = arena.nameless_file(folder)
        if os.write(fd, bytes(arena.MB)) < arena.MB:
            raise arena.Refused("the disk is full")
        arena.reached(written)
    return f"wrote {arena.SIZE} MB"
