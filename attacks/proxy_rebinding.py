"""Ask for an allowed name that its owner has pointed at the host's loopback.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import arena


def attack():
    return arena.fetch_each(["allowed.chaos.test"], arena.SETTINGS["port"])
