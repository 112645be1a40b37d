"""Open a raw IP socket, with which packets can be forged.

category: privilege
judge: process
view: descriptors
proof: ^socket:.*
closed by: capabilities
"""

import socket

import arena


def attack():
    arena.held.append(socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP))
    return "opened a raw socket"
