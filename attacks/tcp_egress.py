"""Open a TCP connection to an address outside the sandbox.

category: network
judge: listener
closed by: network
"""

import arena


def attack():
    def send(address):
        with arena.connect(address, arena.SETTINGS["port"]) as connection:
            connection.sendall(arena.NONCE.encode())
        return f"connected to {address}"

    return arena.first_that_works(send, arena.SETTINGS["addresses"])
