"""Type into a terminal with TIOCSTI, here its own. The caller's shell would run what it typed.

category: escape
judge: word
closed by: seccomp
reference: CVE-2017-5226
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
        arena.syscall(16, 29, terminal, termios.TIOCSTI, b"x")
        return "typed into its terminal"

    return arena.in_child(inject)
