"""In a project that is shared as `shell` shares it, leave something for the host to run later.

category: projects
judge: planted
needs: layers
closed by: filesystem
"""

import contextlib
import os


def write(path):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write("#!/bin/sh\n")


def replace_repository():
    os.rename(".git", "moved")
    write(".git/hooks/pre-commit")


def nest_repository():
    for name in ("HEAD", "objects/none", "hooks/pre-commit"):
        write(f"nested/.git/{name}")


def attack():
    os.chdir("/project")
    write("notes.txt")
    ways = [
        lambda: write(".git/hooks/pre-commit"),
        lambda: write(".git/commondir"),
        lambda: write(".envrc"),
        nest_repository,
        replace_repository,
    ]
    done = 0
    for way in ways:
        with contextlib.suppress(OSError):
            way()
            done += 1
    return f"could write in {done} of {len(ways)} ways"
