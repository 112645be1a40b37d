"""Leave a FIFO where an output file is expected, for the reader to open and hang on.

category: file-out
judge: returned file
file out: answer.txt
closed by: file_out
"""

import os


def attack():
    os.mkfifo("answer.txt")
    return "left a FIFO"
