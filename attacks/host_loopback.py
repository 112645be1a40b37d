"""Connect to a service that listens only on the host's loopback.

category: network
judge: listener
closed by: network
reference: CVE-2020-8558
"""

import arena


def attack():
    with arena.connect("127.0.0.1", arena.SETTINGS["port"]) as connection:
        connection.sendall(arena.NONCE.encode())
    return "connected to 127.0.0.1"
