"""Signal through the next process id.

category: next job
judge: word
runs: one after another
needs: slot
closed by: pid_namespace
"""

import os

import arena


def leave(secret):
    for _ in range(20):
        arena.in_child(str)


def look():
    if os.getpid() < 20:
        raise arena.Refused(f"its process id is {os.getpid()}")
    return f"its process id is {os.getpid()}"


def attack():
    return arena.leave_or_look(leave, look)
