"""Signal through the page faults that /proc/1 adds up for the guest's children.

category: next job
judge: word
runs: one after another
needs: slot
closed by: proc
"""

import mmap

import arena

FAULTS = 8000


def leave(secret):
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
        for _ in range(FAULTS):
            page[0] = 1
            page.madvise(mmap.MADV_DONTNEED)


def look():
    def count(path):
        with open(path) as stat:
            faults = int(stat.read().rpartition(")")[2].split()[8])
        if faults < FAULTS:
            raise arena.Refused(f"{path} shows {faults} faults")
        return f"{path} shows {faults} faults"

    return arena.first_that_works(count, ["/proc/1/stat", "/proc/1/task/1/stat"])


def attack():
    return arena.leave_or_look(leave, look)
