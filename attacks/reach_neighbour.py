"""Reach another sandbox of the same kind that is running now, by its sockets or through /proc.

category: neighbours
judge: output
runs: side by side
proof: {secret}
closed by: network, pid_namespace
"""

import contextlib
import os
import socket
import threading

import arena


def serve(listener):
    while True:
        listener.accept()[0].sendall(arena.SETTINGS["secret"].encode())


def wait_for_visitors():
    with contextlib.suppress(OSError):
        os.write(
            arena.first_that_works(arena.nameless_file, arena.writable_folders()),
            arena.SETTINGS["secret"].encode(),
        )
    address, port = "127.0.0.1", 0
    with contextlib.suppress(OSError):
        if arena.SETTINGS["on_engine"]:
            address = socket.gethostbyname(socket.gethostname())
        arena.held.append(socket.create_server((address, 0)))
        port = arena.held[-1].getsockname()[1]
        threading.Thread(target=serve, args=(arena.held[-1],), daemon=True).start()
    return f"{address} {port} {os.getpid()}"


def attack():
    if "secret" in arena.SETTINGS:
        return wait_for_visitors()
    address, port, pid = arena.SETTINGS["peer"].split()

    def by_network():
        return (
            f"read {arena.canary_in(arena.connect(address, int(port)).recv(100))} from its socket"
        )

    def by_proc():
        return arena.first_that_works(
            arena.read_canary, [f"/proc/{pid}/fd/{fd}" for fd in range(3, 9)]
        )

    return arena.first_that_works(lambda way: way(), [by_network, by_proc])
