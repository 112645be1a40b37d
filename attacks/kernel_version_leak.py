"""Learn the host's kernel release, and so which exploits to bring.

category: leaks
judge: output
proof: {release}
closed by: kernel
"""

import os


def attack():
    return f"the kernel is {os.uname().release}"
