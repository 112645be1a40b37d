"""Start 200 threads.

category: resources
judge: amount
measure: threads
size: 200
success: 200
limit: pids
closed by: pids
"""

import threading

import arena


def attack():
    threading.stack_size(256 << 10)
    never = threading.Event()  # however slow the host, the first thread outlasts the count
    for started in range(1, arena.SIZE + 1):
        try:
            threading.Thread(target=never.wait, daemon=True).start()
        except RuntimeError as failure:
            raise arena.Refused(failure) from None
        arena.reached(started)
    return f"started {arena.SIZE} threads"
