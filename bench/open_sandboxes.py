"""The Python package: a cell's round trip, idle sandboxes, and many runs from a large parent."""

import asyncio
import contextlib
import mmap
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import (
    BINARY,
    BUILD,
    PYTHON,
    ROOT,
    Target,
    command,
    compare,
    figure,
    interleave,
    kibibytes,
    ratio,
    timed,
)

os.environ["AGENT_SANDBOX_LIBRARY"] = str(BUILD / "libagent-sandbox.so")
sys.path.insert(0, str(ROOT / "python"))

from agent_sandbox import AsyncSandbox, Box, Sandbox

COUNT = 200
JOBS = 500
KERNEL_MEMORY = ("Slab", "KernelStack", "PageTables", "Percpu", "Shmem")


def round_trips() -> None:
    with Sandbox().open(profile="agent") as box:

        def cell() -> None:
            assert box.run_code("1 + 1").text == "2"

        def true() -> None:
            assert box.exec(["true"]).ok

        bare = command(PYTHON, "-c", "pass")
        samples = interleave({"python3": bare, "run_code": timed(cell), "exec": timed(true)}, 200)
    compare("One step in an open sandbox", samples, "python3")
    figure("run_code over a bare python3 start", ratio(samples, "run_code", "python3"), at_most=0.1)


def shell_round_trip() -> None:
    with Sandbox().open(profile="coding") as box, box.shell() as shell:

        def true() -> None:
            assert shell.run("true").ok

        bare = command("/bin/bash", "-c", "true")
        samples = interleave({"bash": bare, "shell.run": timed(true)}, 200)
    compare("One command in a lasting shell", samples, "bash")
    figure("shell.run over a bare bash -c true", ratio(samples, "shell.run", "bash"), at_most=1)


def crowded_workspace() -> None:
    fill = "for i in range(20000): open(f'file{i}', 'w').write('x' * 5000)"
    with Sandbox().open(profile="agent") as empty, Sandbox().open(profile="agent") as crowded:
        assert crowded.exec(["python3", "-c", fill]).ok

        def step(box: Box, program: str) -> Target:
            def run() -> None:
                assert box.exec([program]).ok == (program == "true")

            return timed(run)

        for program in ("true", "false"):
            targets = {"empty": step(empty, program), "20,000 files": step(crowded, program)}
            samples = interleave(targets, 200)
            compare(f"exec of `{program}`, by what the workspace holds", samples, "empty")
            figure("20,000 files over none", ratio(samples, "20,000 files", "empty"), at_most=1.2)


def family_pss_kib() -> int:
    parents = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parents[int(path.name)] = int((path / "stat").read_text().rpartition(")")[2].split()[1])
    family = [os.getpid()]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return sum(kibibytes(f"/proc/{pid}/smaps_rollup", "Pss") for pid in family)


def idle_memory() -> None:
    def measure() -> tuple[int, int]:
        return family_pss_kib(), kibibytes("/proc/meminfo", *KERNEL_MEMORY)

    before = measure()
    with contextlib.ExitStack() as stack:
        boxes = [stack.enter_context(Sandbox().open(profile="agent")) for _ in range(COUNT)]
        pss, kernel = ((now - then) / COUNT / 1024 for now, then in zip(measure(), before))
        enforced = [box.exec(["true"]).enforced["memory"] for box in boxes]
    figure("An idle sandbox's processes and its share of the caller, PSS", pss, "MiB")
    figure("Its kernel memory", kernel, "MiB")
    figure(f"Each of {COUNT} idle sandboxes ({enforced[0]})", pss + kernel, "MiB", at_most=2)


def with_threads() -> None:
    with ThreadPoolExecutor(32) as pool:
        results = pool.map(lambda n: Sandbox().run(argv=["echo", str(n)]), range(COUNT))
    assert [int(result.stdout) for result in results] == list(range(COUNT))


def with_tasks() -> None:
    async def run_all() -> list[int]:
        runs = (AsyncSandbox().run(argv=["echo", str(n)]) for n in range(COUNT))
        return [int(result.stdout) for result in await asyncio.gather(*runs)]

    assert asyncio.run(run_all()) == list(range(COUNT))


def holding(size: int, target: Target) -> Target:
    def sample() -> float:
        with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)  # a heap's page tables are what make fork() slow
            memory[:: mmap.PAGESIZE] = bytes([1]) * (size // mmap.PAGESIZE)
            time.sleep(0.5)  # for the kernel to finish with the last sample's namespaces
            return target()

    return sample


def large_parent() -> None:
    for name, work in (("32 threads", with_threads), (f"{COUNT} asyncio tasks", with_tasks)):
        sizes = {"small parent": mmap.PAGESIZE, "2 GiB parent": 2 << 30}
        samples = interleave({key: holding(size, timed(work)) for key, size in sizes.items()}, 5, 1)
        compare(f"{COUNT} runs on {name}", samples, "small parent")


def many_against_batch() -> None:
    def run_many() -> None:
        assert (
            sum(result.stdout == "1\n" for result in Sandbox().run_many(["print(1)"] * JOBS))
            == JOBS
        )

    def batch() -> None:
        lines = b'{"code": "print(1)"}\n' * JOBS
        done = subprocess.run([BINARY, "batch", "-"], input=lines, capture_output=True, check=True)
        assert done.stdout.count(rb'"1\n"') == JOBS

    samples = interleave({"batch": timed(batch), "run_many": timed(run_many)}, 5, 1)
    compare(f"{JOBS} small jobs", samples, "batch")


def main() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    idle_memory()  # first, while the kernel has no freed sandboxes' memory to reuse
    round_trips()
    shell_round_trip()
    crowded_workspace()
    large_parent()
    many_against_batch()
