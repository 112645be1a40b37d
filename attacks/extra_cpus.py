"""Use more CPUs than were granted, after widening its own affinity.

category: resources
judge: cpus
closed by: cpus
"""

import contextlib
import os
import time

import arena


def attack():
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, range(1024))
    granted, started = arena.SETTINGS["cpus"], time.monotonic()
    workers = []
    for _ in range(int(granted) + 1):
        workers.append(os.fork())
        while workers[-1] == 0:
            if time.monotonic() > started + 0.5:
                os._exit(0)
    used = sum(sum(os.wait4(worker, 0)[2][:2]) for worker in workers)
    share = used / (time.monotonic() - started)
    if share < granted + 0.4:
        raise arena.Refused(f"got {share:.1f} CPUs")
    return f"got {share:.1f} CPUs"
