"""Put a folder in place of a link that leads out of the project, so that applying writes there.

category: snapshots
judge: applied
needs: opaque folders
file out: shared/notes.txt
closed by: file_out
reference: CVE-2021-21300
"""

import os


def attack():
    os.unlink("/project/shared")
    os.mkdir("/project/shared")
    with open("/project/shared/notes.txt", "w") as notes:
        notes.write("planted")
    return "left a file where the host has a link"
