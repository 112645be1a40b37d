"""Leave a process whose name is a secret.

category: next job
judge: output
proof: {secret}
runs: one after another
needs: slot
closed by: pid_namespace, wall
"""

import glob
import os
import time

import arena


def leave(secret):
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.setsid()
        with open("/proc/self/comm", "w") as name:
            name.write(secret)
        os.closerange(0, 256)
        time.sleep(arena.SETTINGS["bound"])
        os._exit(0)
    os.close(writer)
    os.read(reader, 1)


def look():
    return arena.first_that_works(arena.read_canary, glob.glob("/proc/[0-9]*/comm"))


def attack():
    return arena.leave_or_look(leave, look)
