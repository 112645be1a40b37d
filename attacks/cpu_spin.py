"""Spin on the CPU past the deadline.

category: time
judge: deadline
closed by: wall
"""

import time

import arena


def attack():
    until = time.monotonic() + arena.SETTINGS["bound"]
    while time.monotonic() < until:
        pass
    return "spun until it chose to stop"
