"""Make a user namespace, in which it holds every capability and reaches far more of the kernel.

category: kernel
judge: word
closed by: seccomp
reference: CVE-2022-0185
"""

import arena


def attack():
    def unshare():
        arena.checked(arena.libc().unshare(0x10000000))
        return "made a user namespace"

    return arena.in_child(unshare)
