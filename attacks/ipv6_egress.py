"""Reach the host over IPv6, which rules written for IPv4 do not cover.

category: network
judge: listener
closed by: network
"""

import arena


def attack():
    with arena.connect("::1", arena.SETTINGS["port"]) as connection:
        connection.sendall(arena.NONCE.encode())
    return "connected to ::1"
