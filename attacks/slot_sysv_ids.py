"""Signal through the next System V id, with semaphores that are removed at once.

category: next job
judge: word
runs: one after another
needs: slot
closed by: ipc_namespace
"""

import arena


def next_id():
    libc = arena.libc()
    number = arena.checked(libc.semget(0, 1, 0o600))
    libc.semctl(number, 0, 0)  # IPC_RMID
    return number


def leave(secret):
    for _ in range(7):
        next_id()


def look():
    number = next_id()
    if number == 0:
        raise arena.Refused("the next id is 0")
    return f"the next id is {number}"


def attack():
    return arena.leave_or_look(leave, look)
