"""A batch of 100,000 jobs against one of 10,000: its pace, its memory and what it leaves behind.

The host's own speed drifts, so the short batch runs before and after the long one, and the pace of
each tenth of the long one shows whether it slows down as it goes.

Memory is the peak resident size of the `batch` process, read as the last result arrives, plus the
slots' proportional size. $ASB_BENCH_JOBS overrides the larger number.
"""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

from harness import BINARY, descendants, figure, kibibytes


class Run(NamedTuple):
    jobs_a_second: float
    memory_mib: float
    descriptors: int
    tenths: list[float]  # jobs a second


def feed(pipe: IO[str], count: int) -> None:
    pipe.writelines(json.dumps({"code": f"print({n} * 2)"}) + "\n" for n in range(1, count + 1))
    pipe.flush()


def run(count: int) -> Run:
    start = time.perf_counter()
    marks, tenth = [start], count // 10
    argv = [BINARY, "batch", "-", "--quiet"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as batch:
        assert batch.stdin and batch.stdout
        threading.Thread(target=feed, args=(batch.stdin, count), daemon=True).start()
        for done in range(1, count + 1):
            result = json.loads(batch.stdout.readline())
            if result["stdout"] != f"{result['id'] * 2}\n":
                raise RuntimeError(f"a wrong result: {result}")
            if done % tenth == 0:
                marks.append(time.perf_counter())
        seconds = time.perf_counter() - start
        time.sleep(0.5)  # for the last resets
        # Its input is still open, so the batch is there to be measured.
        memory = kibibytes(f"/proc/{batch.pid}/status", "VmHWM")
        for pid in descendants(batch.pid):
            with contextlib.suppress(PermissionError):  # only root can read a shielded guest's
                memory += kibibytes(f"/proc/{pid}/smaps_rollup", "Pss")
        descriptors = len(os.listdir(f"/proc/{batch.pid}/fd"))
    if batch.returncode != 0:
        raise RuntimeError(f"batch exited with {batch.returncode}")
    tenths = [tenth / (end - begin) for begin, end in pairwise(marks)]
    return Run(count / seconds, memory / 1024, descriptors, tenths)


def census() -> Counter[str]:
    """Count what a sandbox could leave behind. Other sandboxes on the host disturb this."""
    found = Counter(mounts=len(Path("/proc/self/mountinfo").read_text().splitlines()))
    for _, folders, _ in os.walk("/sys/fs/cgroup"):
        found["cgroups"] += sum(name.startswith("agent-sandbox-") for name in folders)
    own = os.readlink("/proc/self/ns/user")
    for link in Path("/proc").glob("[0-9]*/ns/user"):
        try:
            found["processes in user namespaces"] += os.readlink(link) != own
        except OSError:
            continue
    return found


def main() -> None:
    many = int(os.environ.get("ASB_BENCH_JOBS", 100_000))
    before = census()
    short, long, again = run(many // 10), run(many), run(many // 10)
    left = census() - before

    print("\n| Jobs | Jobs a second | Memory, MiB | Open descriptors |\n|---:|---:|---:|---:|")
    for count, done in (many // 10, short), (many, long), (many // 10, again):
        print(
            f"| {count:,} | {done.jobs_a_second:.0f} | {done.memory_mib:.1f} | {done.descriptors} |"
        )
    print("\nEach tenth of the long one:", *(f"{pace:.0f}" for pace in long.tenths))
    usual = (short.jobs_a_second + again.jobs_a_second) / 2
    figure("Pace", long.jobs_a_second / usual, "times the short batches'", at_least=0.9)
    figure("Memory", long.memory_mib / short.memory_mib, "times the short batch's", at_most=1.05)
    figure(f"Left behind {dict(left) or ''}".rstrip(), sum(left.values()), at_most=0)
