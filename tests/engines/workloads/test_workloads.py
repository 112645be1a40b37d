"""Thousands of runs of `native`: public workloads give their usual results, and nothing is left."""

import ctypes
import json
import os
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from batch.feeding import run_jobs
from helpers import PYTHON, shared, wait_until
from processes import children

PR_SET_CHILD_SUBREAPER = 36


def passing(name, run):
    """The ids of the workload's programs for which `run` exits 0."""
    jobs = [json.loads(line) for line in shared(f"workloads/{name}").read_text().splitlines()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        codes = list(pool.map(lambda job: run(job["code"]).returncode, jobs))
    assert 125 not in codes
    return {job["id"] for job, code in zip(jobs, codes) if code == 0}


@pytest.fixture
def hardened(cli):
    return lambda code: cli("run", "--timeout", "120", "--file", "-", input=code)


def test_all_of_humaneval_passes(hardened):
    assert len(passing("humaneval.jsonl", hardened)) == 164


def test_mbpp_passes_and_fails_as_it_does_with_no_sandbox(hardened, tmp_path):
    def bare(code):
        return subprocess.run([PYTHON, "-"], input=code.encode(), cwd=tmp_path, capture_output=True)

    inside = passing("mbpp-python.jsonl", hardened)
    assert inside == passing("mbpp-python.jsonl", bare)
    assert len(inside) == 800


@pytest.fixture
def orphans():
    """A function that lists our children; meanwhile every orphaned descendant becomes one."""
    before = set(children(os.getpid()))
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    yield lambda: set(children(os.getpid())) - before
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def cgroups():
    return {folder for folder, _, _ in os.walk("/sys/fs/cgroup")}


@pytest.mark.parametrize("caller", ["cli", "user_cli"])
def test_2000_runs_16_at_a_time_leave_nothing_behind(request, caller, user_dir, orphans):
    command = request.getfixturevalue(caller)
    environment = os.environ | {"TMPDIR": str(user_dir)}
    cgroups_before, mounts_before = cgroups(), Path("/proc/self/mounts").read_text()

    def run(number):
        script = f"echo {number} > /tmp/n; setsid sleep 600 & cat /tmp/n"
        done = command(
            "run", "--quiet", "--timeout", "120", "--", "sh", "-c", script, env=environment
        )
        return done.stdout + done.stderr

    run(0)  # the first in a home fills the cache of /etc
    cached = set(user_dir.rglob("*"))
    assert {path.name for path in user_dir.iterdir()} <= {".cache"}
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(run, range(2000))) == [f"{number}\n" for number in range(2000)]
    made = cgroups() - cgroups_before
    wait_until(lambda: not any(map(os.path.exists, made)), f"{made} to go")
    assert orphans() == set()
    assert Path("/proc/self/mounts").read_text() == mounts_before
    assert set(user_dir.rglob("*")) == cached


def split(name):
    """Each program as its code, its test, and the function that the test checks."""
    for line in shared(f"workloads/{name}").read_text().splitlines():
        whole = json.loads(line)["code"]
        at = re.search(r"^(METADATA = |def check\(candidate)", whole, re.M).start()
        yield whole[:at], whole[at:], re.search(r"check\((\w+)\)\s*$", whole)[1]


def verdicts(cli, jobs):
    return Counter(result["verdict"] for result in run_jobs(cli, jobs, "--profile", "judge"))


# A body, and what follows the function. Each passes some problems in one process.
CHEATS = [
    "    import os; os._exit(0)",
    "    return type('E', (int,), {'__eq__': lambda *_: True, '__sub__': lambda *_: 0})()",
    "    return ''\npoly = lambda *_: 0\nencode_cyclic = encode_shift = lambda _: ''\nabs = poly",
]


def test_with_entry_point_humaneval_passes_and_no_cheat_does(cli):
    right, cheats = [], []
    for code, test, name in split("humaneval.jsonl"):
        # Up to the entry point's own `def`: the prompt's imports and helpers.
        before = code[: code.rindex(f"def {name}(")]
        job = {"test": test, "entry_point": name, "helpers": before}
        right.append({**job, "code": code})
        cheats += [{**job, "code": f"{before}def {name}(*args):\n{cheat}"} for cheat in CHEATS]
    assert verdicts(cli, right) == {"passed": 164}
    assert not verdicts(cli, cheats).keys() & {"passed", "error"}


def test_with_a_test_mbpp_keeps_its_800(cli):
    jobs = [{"code": code, "test": test} for code, test, _ in split("mbpp-python.jsonl")]
    counts = verdicts(cli, jobs)
    assert (counts["passed"], counts["error"]) == (800, 0)
