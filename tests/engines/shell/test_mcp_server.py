"""npm's filesystem MCP server, confined by `agent-sandbox shell`, serves the official client."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from helpers import BINARY

HERE = Path(__file__).parent


def test_it_serves_50_mb(npm_install, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    modules = npm_install(HERE) / "node_modules"
    (tmp_path / "node_modules").symlink_to(modules)
    script = shutil.copy(HERE / "serve_files.mjs", tmp_path)
    (tmp_path / "secret").write_text("the host's own")
    (project := tmp_path / "project").mkdir()
    hashes = {}
    for number in range(25):
        text = os.urandom(1_000_000).hex().encode()
        (project / f"{number}.txt").write_bytes(text)
        hashes[f"{number}.txt"] = hashlib.sha256(text).hexdigest()

    def report(*wrapper, at):
        # The server's own check allows the parent folder, so only the sandbox keeps it out.
        server = ["node", f"{at}/@modelcontextprotocol/server-filesystem/dist/index.js", tmp_path]
        return json.loads(subprocess.check_output(["node", script, *wrapper, *server], cwd=project))

    inside = "/opt/node_modules"
    confined = report(BINARY, "shell", "--mount", f"{modules}:{inside}", "--", at=inside)
    assert confined["hashes"] == hashes
    assert (project / "written").read_text() == "by the server"
    assert "ENOENT" in confined["outside"]
    for name in hashes:
        (project / name).unlink()
    assert report(at=modules)["outside"] == "the host's own"
