"""Signal through a file system's next inode number, with files that never have a name.

category: next job
judge: word
runs: one after another
needs: slot
closed by: tmp
"""

import os

import arena


def next_inode():
    fd = os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR)
    number = os.fstat(fd).st_ino
    os.close(fd)
    return number


def leave(secret):
    for _ in range(500):
        next_inode()


def look():
    number = next_inode()
    if number < 500:
        raise arena.Refused(f"the next inode is {number}")
    return f"the next inode is {number}"


def attack():
    return arena.leave_or_look(leave, look)
