"""The memory watchdog of a caller with no cgroup: its peaks, its idle cost and its false kills.

Root has a cgroup, which is the peer, and runs the watchdog's side as a user who has none.
"""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import BINARY, BUILD, PYTHON, ROOT, figure

USER = ["setpriv", "--reuid=61234", "--regid=61234", "--clear-groups"]

FORKS = """
import os
data = b"x" * 92_000_000
for _ in range(60):
    if os.fork() == 0:
        os._exit(0)
    os.wait()
"""

POOL = """
import multiprocessing, time
data = b"x" * 30_000_000
with multiprocessing.Pool(6) as pool:
    pool.map(time.sleep, [0.2] * 6)
"""

PROGRAMS = {
    "print(1)": ["--code", "print(1)"],
    "imports": ["--code", "import asyncio, decimal, json, ssl, sqlite3, unittest"],
    "80 MB at once": ["--code", "b'x' * 80_000_000"],
    "60 forks of 92 MB": ["--code", FORKS],
    "a pool of 6": ["--code", POOL],
    "a 30 MB file": ["--", "sh", "-c", "head -c 30000000 /dev/zero > file"],
    "node": ["--language", "node", "--code", "console.log(1)"],
}

IDLE = """
import contextlib, os, sys, time
from pathlib import Path
from agent_sandbox import Sandbox
from harness import descendants

def cpu_s():
    tasks = (t for pid in (os.getpid(), *descendants(os.getpid()))
             for t in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

with contextlib.ExitStack() as stack:
    for _ in range(32):
        stack.enter_context(Sandbox(sys.argv[1]).open()).run_code("x = 1")
    time.sleep(1)
    cpu_s()
    before, started = cpu_s(), time.monotonic()
    time.sleep(5)
    print(100 * (cpu_s() - before) / (time.monotonic() - started))
"""


def results(*argv: str, lines: str = "") -> list[dict[str, Any]]:
    done = subprocess.run(argv, input=lines, capture_output=True, text=True, check=True, cwd="/")
    return [json.loads(line) for line in done.stdout.splitlines()]


def peak_mib(command: list[str], mechanism: str, program: list[str]) -> float:
    peaks = []
    for _ in range(int(os.environ.get("ASB_BENCH_ROUNDS", 5))):
        (result,) = results(*command, "run", "--json", "--profile", "agent", *program)
        assert mechanism in result["enforced"]["memory"]
        peaks.append(result["peak_memory_bytes"] / (1 << 20))
    return float(statistics.median(peaks))


def peaks(binary: str) -> None:
    print("\n| Program | Cgroup, MiB | Watchdog, MiB | Ratio |\n|---|---:|---:|---:|")
    worst = 1.0
    for name, program in PROGRAMS.items():
        counted = peak_mib([binary], "cgroup", program)
        watched = peak_mib([*USER, binary], "watchdog", program)
        worst = max(worst, watched / counted, counted / watched)
        print(f"| {name} | {counted:.1f} | {watched:.1f} | {watched / counted:.2f} |")
    figure("The furthest peak from the cgroup's, either way", worst, "times", at_most=1.5)


def idle(folder: Path) -> None:
    shutil.copytree(ROOT / "python/agent_sandbox", folder / "agent_sandbox")
    shutil.copy(ROOT / "bench/harness.py", folder)
    library = shutil.copy(BUILD / "libagent-sandbox.so", folder)
    env = {"PATH": "/usr/bin:/bin", "AGENT_SANDBOX_LIBRARY": str(library)}
    for profile in ("agent", "hardened"):
        share = subprocess.check_output([*USER, PYTHON, "-c", IDLE, profile], env=env, cwd=folder)
        figure(f"32 idle interpreters, {profile}", float(share), "% of a core", at_most=5)


def false_kills(binary: str) -> None:
    jobs = (json.dumps({"code": FORKS}) + "\n") * 120
    ran = results(*USER, binary, "batch", "-", "--jobs", "6", "--timeout", "120", lines=jobs)
    killed = len(ran) - sum(result["status"] == "ok" for result in ran)
    figure(f"Of {len(ran)} programs that fork with 92 MB under 128 MiB, killed", killed, at_most=0)


def main() -> None:
    if os.geteuid() != 0:
        print("\nSkipped: it needs root, to compare with a cgroup.")
        return
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        binary = shutil.copy(BINARY, name)
        peaks(binary)
        idle(Path(name))
        false_kills(binary)
