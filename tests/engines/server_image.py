"""The server's image, around the binary under test."""

import os
import subprocess
from pathlib import Path

from helpers import BINARY, ROOT

TAG = "agent-sandbox-server:local"
SCRIPT = ROOT / "deploy/kubernetes/build-image"


def build(folder):
    """Return the image's archive. Its Debian root comes from the rig, which has no network."""
    archive = Path(folder) / "server.tar"
    root = os.environ["ASB_SERVER_ROOT"]
    subprocess.run([SCRIPT, "--program", BINARY, "--root", root, archive], check=True)
    return archive
