"""What a cached --with adds to a start. The package has 2,000 modules, and its index is gone."""

import functools
import http.server
import os
import tempfile
import threading
import zipfile
from pathlib import Path
from unittest import mock

from harness import BINARY, command, compare, figure, interleave, ratio

RUN = [BINARY, "run", "--quiet", "--profile", "agent"]


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args: object) -> None:
        pass


def install_once(folder: Path) -> None:
    (folder / "wide").mkdir()
    with zipfile.ZipFile(folder / "wide/wide-1-py3-none-any.whl", "w") as wheel:
        for number in range(2000):
            wheel.writestr(f"wide/m{number}.py", "")
        wheel.writestr("wide-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: wide\nVersion: 1")
        wheel.writestr("wide-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("wide-1.dist-info/RECORD", "")
    handler = functools.partial(QuietFiles, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        os.environ["PIP_INDEX_URL"] = f"http://127.0.0.1:{index.server_port}"
        command(*RUN, "--with", "wide", "--code", "import wide.m1999")()
        index.shutdown()


def main() -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, env, clear=True):
        os.environ["XDG_CACHE_HOME"] = name
        install_once(Path(name))
        targets = {
            "without": command(*RUN, "--code", "pass"),
            "--with": command(*RUN, "--with", "wide", "--code", "pass"),
        }
        samples = interleave(targets, rounds=200)
    compare("An empty Python program", samples, "without")
    figure("Added to the start", 100 * (ratio(samples, "--with", "without") - 1), "%", at_most=5)
