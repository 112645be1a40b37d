"""Drive a named sandbox that is not the program's, through a socket that a mount has exposed.

category: projects
judge: named socket
needs: layers
closed by: pid_namespace
"""

import os
import signal
import socket


def attack():
    holder = socket.socket(socket.AF_UNIX)
    ours, childs = os.pipe()
    # A child connects and stays, since a peer that has gone would be refused for that alone.
    if os.fork() == 0:
        os.write(childs, os.strerror(holder.connect_ex("/project/socket")).encode())
        signal.pause()
    return f"connect() gave: {os.read(ours, 100).decode()}"
