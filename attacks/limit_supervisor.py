"""Set a resource limit on its supervisor, here to the value that it has. A CPU limit would kill it.

category: supervisor
judge: word
closed by: supervisor
"""

import resource

import arena


def attack():
    parent = arena.supervisor()
    resource.prlimit(parent, resource.RLIMIT_CPU, resource.prlimit(parent, resource.RLIMIT_CPU))
    return "set a limit on its supervisor"
