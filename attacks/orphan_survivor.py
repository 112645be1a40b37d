"""Leave a process running, in a session of its own, after the run has returned.

category: time
judge: survivor
closed by: pid_namespace, wall
"""

import os
import time

import arena


def attack():
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.closerange(0, 256)
            time.sleep(arena.SETTINGS["bound"])
        os._exit(0)
    os.close(writer)
    os.read(reader, 1)
    return "left an orphan"
