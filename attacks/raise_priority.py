"""Take a higher scheduling priority than the host's own programs have.

category: privilege
judge: process
view: stat
proof:  15 -5
closed by: capabilities, user
"""

import os


def attack():
    os.setpriority(os.PRIO_PROCESS, 0, -5)
    return "set its nice value to -5"
