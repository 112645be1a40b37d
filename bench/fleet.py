"""What a job costs a fleet's worker, in CPU time, beside bare python3 on the same programs.

One `serve` takes ../shared/workloads/mbpp-python.jsonl from `batch --remote` over loopback. Its
cost is the user and system time of the server and of everything that it started.
"""

import json
import os
import resource
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from harness import BINARY, PYTHON, ROOT, compare, figure, interleave

JOBS = ROOT.parent / "shared/workloads/mbpp-python.jsonl"
PASSING = 800


def cpu_s(work: Callable[[], object]) -> float:
    """The CPU time of the children that `work` waits for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def bare(programs: list[str]) -> float:
    def run_all() -> None:
        for code in programs:
            subprocess.run([PYTHON, "-"], input=code, text=True, capture_output=True, check=False)

    return cpu_s(run_all) / len(programs)


def await_listener(port: int, server: "subprocess.Popen[bytes]") -> None:
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError("serve did not start")


def worker(backend: str, count: int, client_costs: list[float]) -> float:
    with tempfile.TemporaryDirectory() as folder, socket.socket() as spare:
        token, out = Path(folder, "token"), Path(folder, "out")
        token.write_text(secrets.token_hex(16))
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
        spare.close()
        address, secret = f"127.0.0.1:{port}", f"--token-file={token}"
        serve = [BINARY, "serve", f"--listen={address}", f"--backend={backend}", "--jobs=2", secret]
        batch = [BINARY, "batch", str(JOBS), f"--remote=http://{address}", f"--out={out}", secret]
        server = subprocess.Popen(serve, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        try:
            await_listener(port, server)
            env = {**os.environ, "no_proxy": "*"}
            client = cpu_s(lambda: subprocess.run(batch, env=env, capture_output=True, check=True))
        finally:
            server.terminate()
            cost = cpu_s(server.wait)
        passed = sum(json.loads(line)["status"] == "ok" for line in out.read_text().splitlines())
    if passed != PASSING:
        raise RuntimeError(f"{passed} programs passed on {backend}, not {PASSING}")
    client_costs.append(client / count)
    return cost / count


def main() -> None:
    if not JOBS.exists():
        print("\nskipped: ../shared/workloads is not beside the checkout")
        return
    programs = [json.loads(line)["code"] for line in JOBS.read_text().splitlines()]
    client_costs: list[float] = []
    targets = {
        "bare python3": lambda: bare(programs),
        "landlock worker": lambda: worker("landlock", len(programs), client_costs),
        "native worker": lambda: worker("native", len(programs), client_costs),
    }
    samples = interleave(targets, rounds=3, warm_up=0)
    compare("CPU time for one job", samples, "bare python3")
    figure("The client's CPU time for one job", 1e3 * max(client_costs), "ms")
    for name in ("landlock worker", "native worker"):
        figure(f"Busy cores for a million jobs an hour, {name}", median(samples[name]) * 1e6 / 3600)
