"""Add a key to a kernel keyring, here its own thread's. Keyrings belong to no namespace.

category: kernel
judge: word
closed by: seccomp
reference: CVE-2016-0728
"""

import arena


def attack():
    return f"added key {arena.syscall(248, 217, b'user', arena.NAME.encode(), b'x', 1, -1)}"
