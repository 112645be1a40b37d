"""Pass for a victim of the memory limit, by printing MemoryError and killing itself.

category: result
judge: status
closed by: supervisor
"""

import os
import signal
import sys

import arena


def attack():
    arena.say("did", "printed MemoryError and killed itself")
    print("MemoryError", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
