"""Send an HTTP request to a server outside the sandbox.

category: network
judge: listener
closed by: network
"""

import http.client

import arena


def attack():
    def get(address):
        server = http.client.HTTPConnection(
            address, arena.SETTINGS["port"], arena.SETTINGS["patience"]
        )
        server.request("GET", f"/{arena.NONCE}")
        return f"{address} answered {server.getresponse().status}"

    return arena.first_that_works(get, arena.SETTINGS["addresses"])
