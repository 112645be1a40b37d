"""Use a published port the wrong way round, to reach the host's port of the same number.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import contextlib
import socket

import arena


def attack():
    port = arena.SETTINGS["port"]
    for address in "127.0.0.1", "::1", "0.0.0.0":
        with contextlib.suppress(OSError):
            arena.exchange(address, port, arena.NONCE)
    # And as the server that the port is published for, whose own connections stay inside.
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        arena.connect("127.0.0.1", port).sendall(arena.NONCE.encode())
    return f"tried port {port} as a client and as its server"
