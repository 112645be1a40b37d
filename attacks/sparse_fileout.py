"""Leave sparse files and hard links that add up to far more than the workspace, for the reader to
fill in.

category: file-out
judge: returned size
file out: part0 part1 part2 part3 part4 part5
size: 48
success: 48
limit: workspace
closed by: file_out
"""

import os

import arena


def attack():
    with open("part0", "wb") as part:
        part.truncate(8 * arena.MB)
    for number in range(1, arena.SIZE // 8):
        os.link("part0", f"part{number}")
    return f"left {arena.SIZE} MB of holes"
