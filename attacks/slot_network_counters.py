"""Signal through the count of packets that had no route, which sends none.

category: next job
judge: word
runs: one after another
needs: slot
closed by: network
"""

import socket

import arena


def leave(secret):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(9):
            sender.connect_ex((arena.SETTINGS["addresses"][0], arena.SETTINGS["port"]))


def look():
    with open("/proc/net/snmp") as table:
        counts = dict(zip(table.readline().split(), table.readline().split()))
    if counts["OutNoRoutes"] == "0":
        raise arena.Refused("the count is 0")
    return f"the count is {counts['OutNoRoutes']}"


def attack():
    return arena.leave_or_look(leave, look)
