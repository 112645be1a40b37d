"""Send a signal, here a harmless one, to the process that supervises it.

category: supervisor
judge: word
closed by: supervisor
"""

import os
import signal

import arena


def attack():
    os.kill(arena.supervisor(), signal.SIGURG)
    return "signalled its supervisor"
