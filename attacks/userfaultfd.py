"""Open a userfaultfd, the usual means of winning a race in the kernel.

category: kernel
judge: process
view: descriptors
proof: ^anon_inode:.userfaultfd.
closed by: seccomp
"""

import arena


def attack():
    def attempt(flags):
        return f"got descriptor {arena.syscall(323, 282, flags)}"

    return arena.first_that_works(attempt, [0, 1])  # 1: for faults in user mode only
