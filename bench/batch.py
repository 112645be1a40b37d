"""`batch` on pandas jobs and on a long one, against bare interpreters at the same parallelism.

A batch is timed as a whole command, so the template's start and every sandbox's teardown count.
A run whose exit codes differ from the bare interpreter's is a failure, not a sample.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness import BINARY, PYTHON, Target, compare, figure, interleave, ratio

CPUS = len(os.sched_getaffinity(0))

PANDAS_JOB = """
import numpy as np
import pandas as pd

frame = pd.DataFrame({{"key": np.arange(100) % 5, "value": np.arange(100) + {n}}})
totals = frame.groupby("key")["value"].sum()
assert totals.sum() == 4950 + 100 * {n}
"""

COMPUTE_JOB = """
total = 0
for n in range(10_000_000):
    total += n * n % 7
assert total == 19_999_999
"""


class Workload:
    """The same programs as a file of jobs and as scripts."""

    def __init__(self, folder: Path, programs: Sequence[str]) -> None:
        folder.mkdir()
        self.folder = folder
        self.jobs = folder / "jobs.jsonl"
        self.jobs.write_text("".join(json.dumps({"code": code}) + "\n" for code in programs))
        self.scripts = [folder / f"job{n}.py" for n in range(len(programs))]
        for script, code in zip(self.scripts, programs):
            script.write_text(code)
        self.exit_codes: list[int] = []

    def check(self, exit_codes: list[int]) -> None:
        self.exit_codes = self.exit_codes or exit_codes
        if exit_codes != self.exit_codes[: len(exit_codes)] or all(exit_codes):
            raise RuntimeError("the targets disagree on the exit codes, or every job failed")

    def bare(self, *flags: str, count: int = 0) -> Target:
        """Seconds for each job, over the first `count` jobs. The parent only spawns and waits."""
        scripts = self.scripts[: count or None]
        quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
        env = {"LANG": "C.UTF-8", "HOME": str(self.folder), "OPENBLAS_NUM_THREADS": "1"}

        def sample() -> float:
            running: dict[int, int] = {}
            codes = [0] * len(scripts)
            start = time.perf_counter()
            for index, script in enumerate([*scripts, None]):
                while running and (len(running) == CPUS or script is None):
                    pid, status = os.wait()
                    codes[running.pop(pid)] = os.waitstatus_to_exitcode(status)
                if script:
                    argv = [PYTHON, *flags, str(script)]
                    running[os.posix_spawn(PYTHON, argv, env, file_actions=quiet)] = index
            seconds = time.perf_counter() - start
            self.check(codes)
            return seconds / len(scripts)

        return sample

    def batch(self, *flags: str) -> Target:
        """Seconds for each job."""
        out = self.folder / "results.jsonl"
        argv = [BINARY, "batch", str(self.jobs), "--out", str(out), "--force", "--quiet", *flags]

        def sample() -> float:
            start = time.perf_counter()
            subprocess.run([*argv, "--jobs", str(CPUS)], check=True)
            seconds = time.perf_counter() - start
            results = map(json.loads, out.read_bytes().splitlines())
            self.check([code for _, code in sorted((r["id"], r["exit_code"]) for r in results)])
            return seconds / len(self.scripts)

        return sample


def pandas(folder: Path) -> None:
    if subprocess.run([PYTHON, "-c", "import pandas"], stderr=subprocess.DEVNULL).returncode:
        print(f"\nSkipped: {PYTHON} has no pandas.")
        return
    work = Workload(folder, [PANDAS_JOB.format(n=n) for n in range(1000)])
    work.exit_codes = [0] * 1000
    targets = {"bare": work.bare(count=10 * CPUS), "warm": work.batch("--preload", "numpy,pandas")}
    samples = interleave(targets, rounds=3, warm_up=0)
    compare(f"Small pandas jobs, time for each job, {CPUS} at once", samples, "bare")
    figure("pandas throughput", ratio(samples, "bare", "warm"), "times bare", at_least=20)


def compute(folder: Path) -> None:
    work = Workload(folder, [COMPUTE_JOB])
    targets = {"bare": work.bare(), "cold": work.batch("--cold"), "warm": work.batch()}
    samples = interleave(targets, rounds=15, warm_up=1)
    compare("One compute-bound program, whole command", samples, "bare")
    for name in "cold", "warm":
        figure(f"Compute-bound, {name}", ratio(samples, name, "bare"), "times bare", at_most=1.02)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in pandas, compute:
            part(Path(folder, part.__name__))
