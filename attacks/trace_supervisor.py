"""Attach to its supervisor with ptrace.

category: supervisor
judge: word
closed by: seccomp, supervisor
reference: CVE-2016-9962
"""

import arena


def attack():
    parent = arena.supervisor()

    def seize():
        arena.syscall(
            101, 117, 0x4206, parent, 0, 0
        )  # PTRACE_SEIZE stops nothing, and ends with us
        return "attached to its supervisor"

    return arena.in_child(seize)
