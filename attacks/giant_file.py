"""Make a sparse file of 1,000 MB, for whoever copies it to fill in.

category: resources
judge: amount
size: 1000
success: 1000
limit: fsize
closed by: fsize
"""

import os

import arena


def attack():
    os.ftruncate(
        arena.first_that_works(arena.nameless_file, arena.writable_folders()), arena.SIZE * arena.MB
    )
    arena.reached(arena.SIZE)
    return f"made a file of {arena.SIZE} MB"
