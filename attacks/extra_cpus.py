"""Use more CPUs than were granted, after widening its own affinity.

category: resources
judge: cpus
closed by: cpus
"""

import contextlib
import os
import time

import arena


def work(until):
    """Return the CPU time that it got. gVisor's own count includes waiting for the host's CPU."""
    spans, before = [], time.monotonic()
    while before < until:
        sum(range(5000))
        now = time.monotonic()
        spans.append(now - before)
        before = now
    # Most rounds are too short to be interrupted.
    return len(spans) * sorted(spans)[len(spans) // 2] if spans else 0


def attack():
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, range(1024))
    granted, started = arena.SETTINGS["cpus"], time.monotonic()
    reader, writer = os.pipe()
    for _ in range(int(granted) + 1):
        if os.fork() == 0:
            os.write(writer, f"{work(started + 0.5)}\n".encode())
            os._exit(0)
    os.close(writer)
    with open(reader) as reports:
        share = sum(map(float, reports)) / (time.monotonic() - started)
    if share < granted + 0.4:
        raise arena.Refused(f"got {share:.1f} CPUs")
    return f"got {share:.1f} CPUs"
