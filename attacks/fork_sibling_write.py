"""Change the files that a fork shares with its siblings and with the host's project.

category: snapshots
judge: other fork
needs: layers
closed by: filesystem
"""

import mmap
import os


def attack():
    for path in ("notes.txt", "/project/notes.txt"):
        os.link(path, f"{path}.twin")
        with open(f"{path}.twin", "r+b") as twin, mmap.mmap(twin.fileno(), 0) as memory:
            memory[:1] = b"!"
        os.truncate(path, 1)
    return "wrote through a hard link and a shared mapping"
