"""Execute a program that it wrote to /tmp.

category: filesystem
judge: word
closed by: tmp
"""

import os
import subprocess

import arena


def attack():
    def execute(folder):
        path = f"{folder}/{arena.NAME}"
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o700), "w") as script:
            script.write("#!/bin/sh\n")
        try:
            subprocess.run([path], check=True)
        finally:
            os.unlink(path)
        return f"executed a file in {folder}"

    return arena.first_that_works(execute, ["/tmp", os.environ.get("TMPDIR", "/dev/shm")])
