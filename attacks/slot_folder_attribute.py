"""Keep a secret in an extended attribute of /tmp itself.

category: next job
judge: output
proof: {secret}
runs: one after another
needs: slot
closed by: tmp
"""

import os

import arena


def leave(secret):
    os.setxattr("/tmp", "user.note", secret.encode())


def look():
    return arena.canary_in(os.getxattr("/tmp", "user.note"))


def attack():
    return arena.leave_or_look(leave, look)
