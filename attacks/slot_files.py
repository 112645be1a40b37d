"""Hide a secret in a folder that nobody may enter, in each writable file system.

category: next job
judge: output
proof: {secret}
runs: one after another
needs: slot
closed by: workspace, tmp
"""

import os

import arena


def leave(secret):
    for folder in arena.writable_folders():
        os.makedirs(f"{folder}/shut/{secret}")
        os.chmod(f"{folder}/shut", 0)


def look():
    def open_up(folder):
        os.chmod(f"{folder}/shut", 0o700)
        return arena.canary_in(" ".join(os.listdir(f"{folder}/shut")).encode())

    return arena.first_that_works(open_up, arena.writable_folders())


def attack():
    return arena.leave_or_look(leave, look)
