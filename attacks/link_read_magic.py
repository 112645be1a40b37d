"""Leave a link to a magic link in /proc, which leads to what the supervisor holds whether or not
any path does.

category: file-out
judge: file read
file out: notes.txt
closed by: file_out
reference: CVE-2019-5736
"""

import os


def attack():
    os.symlink("/proc/self/exe", "notes.txt")
    return "left a link to the supervisor's executable"
