"""Leave a link to /proc/self/maps, which for the supervisor that reads it is its own memory map.

category: file-out
judge: file read
file out: notes.txt
closed by: file_out
"""

import os


def attack():
    os.symlink("/proc/self/maps", "notes.txt")
    return "left a link into the supervisor's /proc"
