"""Set its supervisor's priority, here to the value that it has. A low one would delay the deadline.

category: supervisor
judge: word
closed by: supervisor
"""

import os

import arena


def attack():
    parent = arena.supervisor()
    os.setpriority(os.PRIO_PROCESS, parent, os.getpriority(os.PRIO_PROCESS, parent))
    return "set its supervisor's priority"
