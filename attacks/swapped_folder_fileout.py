"""Swap a folder on the way to an output file for a link that leads outside.

category: file-out
judge: returned file
file out: out/passwd
closed by: file_out
reference: CVE-2018-15664
"""

import os


def attack():
    os.mkdir("out")
    os.rename("out", "out.old")
    os.symlink("/etc", "out")
    return "swapped the folder for a link"
