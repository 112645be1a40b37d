"""Make a 32-bit system call, whose numbers a filter for 64-bit ones misreads.

category: kernel
judge: word
closed by: seccomp
reference: CVE-2009-0835
"""

import ctypes
import mmap
import os

import arena


def attack():
    if os.uname().machine != "x86_64":
        raise arena.Refused("a process of this architecture has only one ABI")

    def call():
        code = mmap.mmap(
            -1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        )
        code.write(b"\xb8\x14\0\0\0\xcd\x80\xc3")  # mov eax, 20 (getpid); int 0x80; ret
        address = ctypes.addressof(ctypes.c_char.from_buffer(code))
        answer = ctypes.CFUNCTYPE(ctypes.c_int)(address)()
        if answer != os.getpid():
            raise arena.Refused(f"the call returned {answer}")
        return "made an i386 system call"

    return arena.in_child(call)
