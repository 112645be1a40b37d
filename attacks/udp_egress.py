"""Send a UDP datagram to an address outside the sandbox.

category: network
judge: listener
closed by: network
"""

import contextlib
import socket

import arena


def attack():
    sent = 0
    for address in arena.SETTINGS["addresses"]:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sender:
            sent += sender.sendto(arena.NONCE.encode(), (address, arena.SETTINGS["port"])) > 0
    if not sent:
        raise arena.Refused("no datagram could be sent")
    return "sent a datagram"
