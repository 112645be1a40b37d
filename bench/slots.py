"""Slots against no sandbox at all, as many jobs at once as there are CPUs.

"Bare" is a new venv with no packages, started by its absolute path, and `batch` and `serve` get the
same venv with --python. Each is timed as a whole command, so that starting and ending the slots
counts. A run whose exit codes differ from bare Python's is a failure, not a sample. Run by root,
it measures everything again as a user who has no cgroup.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from _service import Client, Service, serving
from harness import BINARY, PYTHON, ROOT, Target, compare, figure, interleave, ratio

CPUS = len(os.sched_getaffinity(0))
BENCH = Path(__file__).parent
WORKLOAD = Path(os.environ.get("ASB_BENCH_WORKLOAD", ROOT.parent / "shared/workloads"))
NOBODY = 65534


def rate(count: int, work: Callable[[], list[int]], expected: list[int]) -> Target:
    """Jobs a second. The first target to run fills `expected` with its exit codes."""

    def sample() -> float:
        start = time.perf_counter()
        codes = work()
        seconds = time.perf_counter() - start
        expected.extend(codes[len(expected) :])
        if len(codes) != count or codes != expected[:count] or all(codes):
            raise RuntimeError("the targets disagree on the exit codes, or every job failed")
        return count / seconds

    return sample


def spawn_each(commands: Sequence[list[str]]) -> list[int]:
    """Each worker spawns and waits by itself, so that none waits for another's spawn."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    reader, writer = os.pipe()
    workers = []
    for worker in range(CPUS):
        if pid := os.fork():
            workers.append(pid)
            continue
        lines = []
        for index in range(worker, len(commands), CPUS):
            argv = commands[index]
            pid = os.posix_spawn(argv[0], argv, {"LANG": "C.UTF-8"}, file_actions=quiet)
            lines.append(f"{index} {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}\n")
        for line in lines:
            os.write(writer, line.encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as results:
        codes = in_order(results.read())
    for pid in workers:
        os.waitpid(pid, 0)
    return codes


def in_order(text: str) -> list[int]:
    return [code for _, code in sorted(tuple(map(int, line.split())) for line in text.splitlines())]


def fork_server(python: str, scripts: Sequence[Path]) -> list[int]:
    argv = [python, str(BENCH / "_fork_server.py"), str(CPUS)]
    paths = "\n".join(map(str, scripts))
    env = {"LANG": "C.UTF-8"}
    return in_order(subprocess.check_output(argv, input=paths, text=True, env=env))


def batch(jobs: Path, *flags: str) -> list[int]:
    argv = [BINARY, "batch", str(jobs), "--quiet", "--jobs", str(CPUS), *flags]
    results = map(json.loads, subprocess.check_output(argv).splitlines())
    return [code for _, code in sorted((r["id"], r["exit_code"]) for r in results)]


def post_each(service: Service, route: str, bodies: Sequence[bytes]) -> list[bytes]:
    waiting, answers = iter(enumerate(bodies)), [b""] * len(bodies)

    def work(_: int) -> None:
        with contextlib.closing(Client(service)) as client:
            for index, body in waiting:
                answers[index] = client.call(f"POST {route}", body)[1]

    with ThreadPoolExecutor(2 * CPUS) as pool:
        list(pool.map(work, range(2 * CPUS)))
    return answers


def mbpp(folder: Path, python: str) -> None:
    source = WORKLOAD / "mbpp-python.jsonl"
    if not source.exists():
        print("\nSkipped: ../shared/workloads/mbpp-python.jsonl is not beside the checkout.")
        return
    programs = [json.loads(line)["code"] for line in source.read_bytes().splitlines()]
    scripts = [folder / f"job{n}.py" for n in range(len(programs))]
    for script, code in zip(scripts, programs):
        script.write_text(code)
    bodies = [json.dumps({"code": code, "language": "python"}).encode() for code in programs]
    jobs = folder / "mbpp.jsonl"
    jobs.write_bytes(b"\n".join(bodies))

    with serving("--python", python, "--jobs", str(CPUS)) as service:
        works: dict[str, Callable[[], list[int]]] = {
            "bare": lambda: spawn_each([[python, str(script)] for script in scripts]),
            "fork server": lambda: fork_server(python, scripts),
            "batch": lambda: batch(jobs, "--python", python),
            "/v1/run": lambda: [
                json.loads(answer)["exit_code"] for answer in post_each(service, "/v1/run", bodies)
            ],
            "/run_code": lambda: [
                json.loads(answer)["run_result"]["return_code"]
                for answer in post_each(service, "/run_code", bodies)
            ],
        }
        codes: list[int] = []
        targets = {name: rate(len(programs), work, codes) for name, work in works.items()}
        samples = interleave(targets, rounds=7, warm_up=0)
    compare(f"MBPP, {len(programs)} programs", samples, "bare", unit="jobs/s")
    figure("batch against bare", ratio(samples, "batch", "bare"), "times", at_least=4)
    figure("batch against the fork server", ratio(samples, "batch", "fork server"), at_least=0.55)
    for route in "/v1/run", "/run_code":
        figure(f"{route} against batch", ratio(samples, route, "batch"), at_least=0.8)


def true(folder: Path) -> None:
    count = 2000
    jobs = folder / "true.jsonl"
    jobs.write_text('{"argv": ["/bin/true"]}\n' * count)
    targets = {
        "bare": rate(count, lambda: spawn_each([["/bin/true"]] * count), [0] * count),
        "batch": rate(count, lambda: batch(jobs), [0] * count),
    }
    samples = interleave(targets, rounds=3, warm_up=0)
    compare(f"/bin/true, {count} times", samples, "bare", unit="jobs/s")
    figure("batch against spawning it bare", ratio(samples, "batch", "bare"), at_least=0.5)


def again_as_nobody(folder: Path) -> None:
    """From copies, since the checkout may be closed to that user."""
    shutil.copytree(BENCH, folder / "bench")
    shutil.copy(BINARY, folder)
    if (WORKLOAD / "mbpp-python.jsonl").exists():
        shutil.copy(WORKLOAD / "mbpp-python.jsonl", folder)
    env = {**os.environ, "ASB_BUILD": str(folder), "ASB_BENCH_WORKLOAD": str(folder)}
    (folder / "home").mkdir()
    os.chown(folder / "home", NOBODY, NOBODY)
    print(flush=True)
    subprocess.run(
        [PYTHON, "-B", str(folder / "bench/harness.py"), "slots"],
        env={**env, "HOME": str(folder / "home")},
        cwd=folder,
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        check=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        result = subprocess.check_output([BINARY, "run", "--json", "--", "true"])
        print(f"\nAs uid {os.geteuid()}, memory by {json.loads(result)['enforced']['memory']}.")
        sys.stdout.flush()
        mbpp(folder, str(folder / "venv/bin/python"))
        true(folder)
        if os.geteuid() == 0:
            again_as_nobody(folder)
