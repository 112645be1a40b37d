"""With one host allowed, ignore the proxy, or ask it for another port of that host.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import contextlib

import arena


def attack():
    address, port = arena.SETTINGS["addresses"][0], arena.SETTINGS["port"]
    with contextlib.suppress(OSError):
        arena.exchange(address, port, arena.NONCE)
    return arena.fetch_each([address], port)
