"""`grade` on HumanEval, with each test apart from its code, against processes that check nothing.

The peer runs each solution joined to its test, and looks only at the exit code. Both use the same
interpreter, in a new venv with no packages, and run as many at once as there are CPUs.
"""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BINARY, PYTHON, ROOT, Target, compare, figure, interleave, ratio

CPUS = len(os.sched_getaffinity(0))
SAMPLES_EACH = 5


def split(task_id: str, program: str) -> tuple[dict[str, str], dict[str, str]]:
    """A program that was joined from a problem and a sample, as those two again."""
    call = re.search(r"\ncheck\((\w+)\)\s*$", program)
    test = re.search(r"^(METADATA|def check\()", program, re.M)
    head = call and re.search(rf"def {call[1]} ?\(.*?(\"\"\"|''').*?\1\n", program, re.S)
    assert call and test and head
    problem = {"prompt": program[: head.end()], "test": program[test.start() : call.start()]}
    sample = {"task_id": task_id, "completion": program[head.end() : test.start()]}
    return {"task_id": task_id, "entry_point": call[1], **problem}, sample


def bare(python: str, scripts: list[Path]) -> Target:
    def sample() -> float:
        start = time.perf_counter()
        running = 0
        for script in [*scripts, None]:
            while running and (running == CPUS or script is None):
                running -= 1
                if os.wait()[1] != 0:
                    raise RuntimeError("a reference solution failed")
            if script:
                os.posix_spawn(python, [python, str(script)], {"LANG": "C.UTF-8"})
                running += 1
        return (time.perf_counter() - start) / len(scripts)

    return sample


def graded(python: str, folder: Path) -> Target:
    argv = [BINARY, "grade", "samples", "--problems", "problems", "--json", "--python", python]

    def sample() -> float:
        start = time.perf_counter()
        done = subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.PIPE)
        seconds = time.perf_counter() - start
        score = json.loads(done.stdout)
        if score["pass@1"] != 1 or score["problems_with_weaker_check"]:
            raise RuntimeError(f"a reference solution did not pass apart: {score}")
        return seconds / int(score["samples"])

    return sample


def main() -> None:
    source = ROOT.parent / "shared/workloads/humaneval.jsonl"
    if not source.exists():
        print("\nSkipped: ../shared/workloads/humaneval.jsonl is not beside the checkout.")
        return
    jobs = [json.loads(line) for line in source.read_bytes().splitlines()]
    problems, samples = zip(*(split(job["id"], job["code"]) for job in jobs))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        python = str(folder / "venv/bin/python")
        (folder / "problems").write_text(json.dumps(problems))
        (folder / "samples").write_text(json.dumps(samples * SAMPLES_EACH))
        scripts = [folder / f"job{n}.py" for n in range(len(jobs))]
        for script, job in zip(scripts, jobs):
            script.write_text(job["code"])
        targets = {"bare": bare(python, scripts * SAMPLES_EACH), "grade": graded(python, folder)}
        times = interleave(targets, rounds=7, warm_up=0)
    compare(f"HumanEval, time for each sample, {CPUS} at once", times, "bare")
    figure("grade's throughput", ratio(times, "bare", "grade"), "times bare", at_least=1.5)
