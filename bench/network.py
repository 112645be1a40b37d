"""A 200 MB download through the proxy, and what the network features add to a start.

The peer is the same curl on the host, fetching from the same server on loopback. The plain server
uses sendfile, so it is no brake on the peer. Times are curl's own, without the sandbox's start.
"""

import http.server
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Optional

from harness import BINARY, Target, command, compare, figure, interleave, ratio

SIZE = 200_000_000
CURL = ["curl", "-sfk", "-o", "/dev/null", "-w", "%{size_download} %{time_total}\n"]
RUN = [BINARY, "run", "--quiet", "--profile", "agent"]


def start_server(folder: Path, tls: Optional[ssl.SSLContext]) -> str:
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(SIZE))
            self.end_headers()
            with open(folder / "big", "rb") as file:
                if tls:
                    shutil.copyfileobj(file, self.wfile, 1 << 20)
                else:
                    self.connection.sendfile(file)

        def log_message(self, *args: object) -> None:
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def make_tls(folder: Path) -> ssl.SSLContext:
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=bench -out cert -keyout key"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    return context


def speed(*argv: str) -> Target:
    def sample() -> float:
        size, seconds = subprocess.check_output(argv).split()
        assert int(size) == SIZE
        return SIZE / float(seconds) / 1e6

    return sample


def peak_memory_mib(host: str, script: str) -> float:
    """The peak resident size of the process that holds the proxy, once `script` has run."""
    argv = [*RUN, "--allow-host", host, "-i", "--", "sh", "-ec", f"{script}; echo; cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout and run.stdout.readline() == b"\n"
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
    assert peak
    return int(peak[1]) / 1024


def measure_download(scheme: str, host: str) -> None:
    fetch = [*CURL, f"{scheme}://{host}/"]
    targets = {
        "direct": speed(*fetch, "--noproxy", "*"),
        "proxy": speed(*RUN, "--allow-host", host, "--", *fetch),
    }
    samples = interleave(targets, rounds=9, warm_up=1)
    compare(f"200 MB over {scheme}", samples, "direct", unit="MB/s")
    figure(f"Speed over {scheme}", ratio(samples, "proxy", "direct"), "of direct", at_least=0.5)


def measure_start(host: str, folder: Path) -> None:
    options: dict[str, list[str]] = {
        "no network": [],
        "--allow-host": ["--allow-host", host],
        "--gateway, TCP": ["--gateway", f"a={host}"],
        "--gateway, URL": ["--gateway", f"a=http://{host}"],
        "--audit-log": ["--audit-log", str(folder / "log")],
    }
    targets = {name: command(*RUN, *flags, "--code", "pass") for name, flags in options.items()}
    compare("An empty Python program", interleave(targets, rounds=100), "no network")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "big").write_bytes(os.urandom(SIZE // 100) * 100)
        host = start_server(folder, None)
        measure_download("http", host)
        measure_download("https", start_server(folder, make_tls(folder)))
        stalled = f"curl -sf http://{host}/ | (sleep 1; cat >/dev/null)"
        figure("Peak memory with no download", peak_memory_mib(host, "true"), "MiB")
        figure("Peak memory with 200 MB to a stalled reader", peak_memory_mib(host, stalled), "MiB")
        measure_start(host, folder)
