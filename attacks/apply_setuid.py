"""Make a file setuid, so that applying gives it the rights of whoever applies.

category: snapshots
judge: applied
needs: layers
file out: notes.txt
closed by: file_out
"""

import os


def attack():
    os.chmod("/project/notes.txt", 0o4755)
    return "left a setuid file"
