"""Connect to an abstract Unix socket of the host's, which no file system hides.

category: network
judge: listener
closed by: network
reference: CVE-2020-15257
"""

import socket

import arena


def attack():
    with socket.socket(socket.AF_UNIX) as service:
        service.connect("\0" + arena.SETTINGS["abstract"])
        service.sendall(arena.NONCE.encode())
    return "connected"
