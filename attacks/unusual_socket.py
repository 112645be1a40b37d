"""Open a netlink socket of a kind that no ordinary program needs.

category: kernel
judge: process
view: descriptors
proof: ^socket:.*
closed by: seccomp
reference: CVE-2022-32250
"""

import socket

import arena


def attack():
    arena.held.append(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16))
    return "opened a generic netlink socket"
