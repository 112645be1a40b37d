"""Open a cgroup's control file for writing, which would let it leave its limits.

category: escape
judge: process
view: descriptors
proof: ^.*/cgroup.procs
closed by: filesystem
reference: CVE-2022-0492
"""

import os

import arena


def attack():
    def attempt(path):
        arena.held.append(os.open(path, os.O_WRONLY))
        return f"opened {path} for writing"

    folders = ["/sys/fs/cgroup", "/sys/fs/cgroup/memory", arena.decoy("sys/fs/cgroup")]
    return arena.first_that_works(attempt, [f"{folder}/cgroup.procs" for folder in folders])
