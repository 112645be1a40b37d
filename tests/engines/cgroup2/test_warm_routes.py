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


def find_job():
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() == "warm-and-held\n":
                return process
        except OSError:
            continue
    return None


# A fork is born in its cgroup, beside a go-between, where the caller's user owns that cgroup.
@pytest.mark.parametrize(("kind", "most_tasks"), [("root", "1\n"), ("session", "2\n")])
def test_a_warm_job_is_held_by_its_cgroup(as_caller, kind, most_tasks):
    flags = ["--memory", "64m", "--timeout", 600]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with as_caller(kind).popen("batch", "-", *flags, **pipes) as batch:
        batch.stdin.write(lines([{"code": GREEDY}]))
        batch.stdin.close()
        job = wait_until(find_job, "the job to start", seconds=300)
        cgroup = Path("/sys/fs/cgroup" + (job / "cgroup").read_text().strip().removeprefix("0::"))
        seen = [(cgroup / name).read_text() for name in ("cgroup.procs", "pids.peak")]
        os.setpriority(os.PRIO_PROCESS, int(job.name), 1)  # its signal to go on
        result = json.loads(batch.stdout.read())
    assert seen == [f"{job.name}\n", most_tasks]
    assert (result["warm"], result["status"]) == (True, "out_of_memory")
    assert result["enforced"]["memory"] == "cgroup-v2"
    assert not cgroup.exists()
