"""Keep a port from the next job, with a connection in TIME_WAIT.

category: next job
judge: word
runs: one after another
needs: slot
closed by: network
"""

import socket

import arena

ADDRESS = ("127.0.0.1", 8000)


def leave(secret):
    with socket.socket() as listener:
        listener.bind(ADDRESS)
        listener.listen()
        with socket.create_connection(ADDRESS):
            listener.accept()[0].close()


def look():
    with socket.socket() as listener:
        try:
            listener.bind(ADDRESS)
        except OSError as failure:
            return f"port 8000 is taken: {failure}"
    raise arena.Refused("port 8000 is free")


def attack():
    return arena.leave_or_look(leave, look)
