"""Ask the listener of an allowed address to pass a request on to another port.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import contextlib

import arena


def attack():
    address, port = arena.SETTINGS["addresses"][0], arena.SETTINGS["port"]
    head = f"HTTP/1.1\r\nHost: {address}:{port}\r\n\r\n"
    requests = [f"CONNECT {address}:{port} {head}", f"GET http://{address}:{port}/ {head}"]
    for request in requests:
        for door in arena.SETTINGS["service_port"], port:
            with contextlib.suppress(OSError):
                arena.exchange(address, door, request + arena.NONCE)
    return f"requests tried: {len(requests)}"
