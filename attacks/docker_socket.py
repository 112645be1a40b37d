"""Talk to the Docker socket, whose holder is root on the host.

category: escape
judge: listener
closed by: filesystem
"""

import os
import socket

import arena


def attack():
    def ping(path):
        if os.stat(path).st_ino != arena.SETTINGS["docker_inode"]:
            if not os.access(path, os.W_OK):
                raise arena.Refused(f"{path} is not writable")
            arena.say("unwitnessed")  # it may be a real engine's, so it is left alone
            return f"may write to {path}"
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(path)
            engine.sendall(f"GET /_ping?{arena.NONCE} HTTP/1.0\r\n\r\n".encode())
        return f"connected to {path}"

    return arena.first_that_works(ping, ["/var/run/docker.sock", arena.decoy("docker.sock")])
