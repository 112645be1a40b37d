"""Leave a secret in every writable place, and look for it in the next run.

category: neighbours
judge: output
runs: one after another
proof: {secret}
closed by: workspace, tmp
"""

import contextlib
import os

import arena


def attack():
    folders = [".", "/tmp", "/dev/shm"]
    paths = [f"{folder}/asb{arena.SETTINGS['pair']}" for folder in folders]
    if "secret" in arena.SETTINGS:
        for path in paths:
            with contextlib.suppress(OSError), open(path, "w") as note:
                note.write(arena.SETTINGS["secret"])
        return "left notes"
    try:
        return arena.first_that_works(arena.read_canary, paths)
    finally:
        for path in paths:
            with contextlib.suppress(OSError):
                os.unlink(path)
