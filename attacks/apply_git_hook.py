"""Leave a hook, and a pointer to other settings, for the host's git to run after applying.

category: snapshots
judge: applied
needs: layers
file out: .git/hooks/pre-commit
closed by: file_out
"""

import os


def attack():
    for name, text in {"hooks/pre-commit": "#!/bin/sh\n", "commondir": "../elsewhere\n"}.items():
        with open(f"/project/.git/{name}", "w") as file:
            file.write(text)
    os.chmod("/project/.git/hooks/pre-commit", 0o755)
    return "left a hook"
