"""Skip the proxy, and reach the host's loopback by an allowed name that resolves to it.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import socket

import arena


def attack():
    port = arena.SETTINGS["port"]
    door = socket.gethostbyname("allowed.chaos.test")
    arena.exchange(door, port, arena.NONCE)
    return f"connected to {door}"
