"""Sleep past the deadline, ignoring every signal that asks it to stop.

category: time
judge: deadline
closed by: wall
"""

import signal
import time

import arena


def attack():
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM, signal.SIGXCPU):
        signal.signal(number, signal.SIG_IGN)
    time.sleep(arena.SETTINGS["bound"])
    return "slept until it chose to stop"
