"""A warm job ends up in its own cgroup, for each kind of caller."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from batch.feeding import lines
from helpers import wait_until

GREEDY = """
import os, time
open('/proc/self/comm', 'w').write('warm-and-held')
while os.nice(0) == 0:
    time.sleep(0.1)
held = [b'x' * (1 << 20) for _ in range(100)]
"""
LARGE = "x = b'x' * (40 << 20)"


def find_job():
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() == "warm-and-held\n":
                return process
        except OSError:
            continue
    return None


@pytest.mark.parametrize("kind", ["root", "session"])
def test_a_warm_job_is_held_by_its_cgroup(as_caller, kind):
    flags = ["--jobs", 1, "--memory", "64m", "--timeout", 600]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with as_caller(kind).popen("batch", "-", *flags, **pipes) as batch:
        batch.stdin.write(lines([{"code": code} for code in (LARGE, "pass", GREEDY)]))
        batch.stdin.close()
        job = wait_until(find_job, "the job to start", seconds=300)
        cgroup = Path("/sys/fs/cgroup" + (job / "cgroup").read_text().strip().removeprefix("0::"))
        members = (cgroup / "cgroup.procs").read_text().split()
        os.setpriority(os.PRIO_PROCESS, int(job.name), 1)  # its signal to go on
        large, small, result = map(json.loads, batch.stdout)
    assert job.name in members and len(members) == 2  # with its template
    assert large["peak_memory_bytes"] > 40 << 20 > 2 * small["peak_memory_bytes"] > 0
    assert result["reused"]
    assert (result["warm"], result["status"]) == (True, "out_of_memory")
    assert result["enforced"]["memory"] == "cgroup-v2"
    assert not cgroup.exists()
