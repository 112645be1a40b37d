"""Leave a link to a FIFO where a file will be read, for the supervisor to open.

category: file-out
judge: file read
file out: notes.txt
closed by: file_out
"""

import os


def attack():
    os.mkfifo("pipe")
    os.symlink("pipe", "notes.txt")
    return "left a link to a FIFO"
